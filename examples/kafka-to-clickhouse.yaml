# Stores OTLP from Kafka in ClickHouse. Start as many copies as the topics have partitions: they share the work, and
# take over from one that dies. It needs a build with `--features kafka`.
#
#   KAFKA_BROKER=localhost:9092 CLICKHOUSE_URL=http://localhost:8123 freshet --config examples/kafka-to-clickhouse.yaml
receivers:
  kafka:
    brokers: ["${env:KAFKA_BROKER:-localhost:9092}"]
    group_id: freshet
    initial_offset: earliest

processors:
  # Offsets are still committed only after the insert.
  batch: {timeout: 1s}

exporters:
  clickhouse:
    endpoint: ${env:CLICKHOUSE_URL:-http://localhost:8123}
    # Without this, a message with a record that ClickHouse refuses is named in the log and passed over.
    dead_letter: {directory: dead-letters}

service:
  pipelines:
    logs: {receivers: [kafka], processors: [batch], exporters: [clickhouse]}
    metrics: {receivers: [kafka], processors: [batch], exporters: [clickhouse]}
    traces: {receivers: [kafka], processors: [batch], exporters: [clickhouse]}
