# The config of freshet.service. As shipped, it takes OTLP from this host and stores it in SQLite, where nothing expires.
# /usr/share/doc/freshet has the manual and more examples.
#
# After a change: systemctl reload freshet
# Every user can read this file. Put secrets in /etc/freshet/environment, and write ${env:NAME} here.

extensions:
  # Holds the journal and filelog's offsets. For checkpoints and persistent queues, give them `storage: file_storage`.
  file_storage:
    directory: ${env:STATE_DIRECTORY:-/var/lib/freshet}/storage
  health_check:
    endpoint: localhost:13133

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: localhost:4317
      http:
        endpoint: localhost:4318
    wait_for_delivery: true

processors:
  memory_limiter:
    limit_mib: 256

exporters:
  sqlite:
    path: ${env:STATE_DIRECTORY:-/var/lib/freshet}/telemetry.db

service:
  extensions: [file_storage, health_check]
  pipelines:
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [sqlite]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [sqlite]
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [sqlite]
