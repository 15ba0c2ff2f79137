# Maps fields to GridDB columns of other names, for which Fluentd needs record_transformer and Ruby.
# The container must exist. To translate a fluent.conf of your own, see docs/moving/fluentd.md.

receivers:
  fluentforward:
    endpoint: localhost:24224

processors:
  filter:
    log_conditions: # what to drop
      - not MatchesTag(log.attributes["fluent.tag"], "griddb")

exporters:
  griddb:
    host: ${env:GRIDDB_URL:-http://localhost:8080/}
    cluster: defaultCluster
    database: public
    container: container_1
    username: ${env:GRIDDB_USER:-admin}
    password: ${env:GRIDDB_PASSWORD:-admin}
    columns:
      col1: log.attributes["date"] # Unix seconds become a timestamp
      col2: log.attributes["author"]
      col3: log.attributes["data"] # null if it is missing

service:
  pipelines:
    logs:
      receivers: [fluentforward]
      processors: [filter]
      exporters: [griddb]
