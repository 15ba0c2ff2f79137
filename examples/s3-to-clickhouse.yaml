# Rehydrates a time range of an archive that the awss3 exporter wrote into ClickHouse.
# AWS credentials come from the environment, as they do for the AWS command line.
#
#   S3_BUCKET=my-archive FROM=2024-03-01T13:00 TO=2024-03-01T14:30 \
#     freshet --config examples/s3-to-clickhouse.yaml
#
# If it is interrupted, the same command resumes it.

extensions:
  file_storage:
    directory: ./freshet-state
    create_directory: true

receivers:
  awss3rehydration:
    region: ${env:AWS_REGION:-us-east-1}
    s3_bucket: ${env:S3_BUCKET}
    # s3_prefix: otel # as in the exporter that wrote the archive
    starting_time: ${env:FROM} # UTC; both ends are included
    ending_time: ${env:TO}
    max_empty_polls: 0 # stop after one pass; remove this to wait for late objects
    storage: file_storage

exporters:
  clickhouse:
    endpoint: ${env:CLICKHOUSE_URL:-http://localhost:8123}
    database: ${env:CLICKHOUSE_DATABASE:-otel}
    username: ${env:CLICKHOUSE_USER:-default}
    password: ${env:CLICKHOUSE_PASSWORD:-}
    dead_letter: # records that the tables refuse go here, and can be replayed by themselves
      directory: ./dead-letters

service:
  extensions: [file_storage]
  pipelines:
    logs:
      receivers: [awss3rehydration]
      exporters: [clickhouse]
    metrics:
      receivers: [awss3rehydration]
      exporters: [clickhouse]
    traces:
      receivers: [awss3rehydration]
      exporters: [clickhouse]
