# Gathers events for ten seconds, and writes them to GridDB in one request.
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
      flush_interval: 10s

service:
  pipelines:
    logs:
      receivers: [fluentforward]
      processors: [filter]
      exporters: [griddb]
