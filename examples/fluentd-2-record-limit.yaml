# Writes events to GridDB three at a time, whatever their tags. Fewer go after a minute.
# The container must exist. To translate a fluent.conf of your own, see docs/moving/fluentd.md.

receivers:
  fluentforward:
    endpoint: localhost:24224

processors:
  filter:
    log_conditions: # what to drop
      - not MatchesTag(log.attributes["fluent.tag"], "griddb_**")

exporters:
  griddb:
    host: ${env:GRIDDB_URL:-http://localhost:8080/}
    cluster: defaultCluster
    database: public
    container: container_1
    username: ${env:GRIDDB_USER:-admin}
    password: ${env:GRIDDB_PASSWORD:-admin}
    buffer:
      chunk_limit_records: 3

service:
  pipelines:
    logs:
      receivers: [fluentforward]
      processors: [filter]
      exporters: [griddb]
