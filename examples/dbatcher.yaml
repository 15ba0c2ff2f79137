# Gathers small inserts from dbatcher's clients, and writes them to ClickHouse and MySQL in batches.
# The tables must exist in both. To translate a config of your own, see docs/moving/dbatcher.md.
#
#   freshet --config examples/dbatcher.yaml
#   curl 'http://localhost:8124/?table=events&fields=name,count&timeout_ms=1000&max_rows=10000' -d '[["foo",123]]'

receivers:
  dbatcher:
    endpoint: localhost:8124
    error_log:
      path: error.log # freshet resend --config examples/dbatcher.yaml error.log

exporters:
  clickhouse:
    endpoint: ${env:CLICKHOUSE_URL:-http://localhost:8123}
    database: ${env:CLICKHOUSE_DATABASE:-default}
    username: ${env:CLICKHOUSE_USER:-default}
    password: ${env:CLICKHOUSE_PASSWORD:-}
  mysql:
    dsn: ${env:MYSQL_DSN:-root@tcp(localhost:3306)/app}
    max_connections: 2

service:
  pipelines:
    rows:
      receivers: [dbatcher]
      exporters: [clickhouse, mysql]
