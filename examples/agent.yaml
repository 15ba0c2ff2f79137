# An agent for one host. It takes OTLP from applications and follows log files, sends everything to a back end, and
# keeps a copy in S3 that examples/s3-to-clickhouse.yaml can replay. See docs/moving/collector.md.
#
#   S3_BUCKET=my-archive OTLP_ENDPOINT=backend.example.com:4317 freshet --config examples/agent.yaml
#   curl http://localhost:13133/ready

extensions:
  file_storage:
    directory: ${env:STATE_DIR:-./state}
  health_check:
    endpoint: localhost:13133

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: localhost:4317
      http:
        endpoint: localhost:4318
    wait_for_delivery: true # senders are answered once their data is in both queues on disk
  filelog:
    include: ["${env:LOG_FILES:-/var/log/app/*.log}"]
    start_at: beginning
    storage: file_storage

processors:
  memory_limiter:
    limit_mib: 256
  resourcedetection:
    detectors: [env, system]
    override: false

exporters:
  otlp_grpc:
    endpoint: ${env:OTLP_ENDPOINT:-localhost:14317}
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 1073741824 # 1 GiB
      batch: {min_size: 8192, flush_timeout: 200ms}
  awss3:
    s3uploader:
      region: ${env:AWS_REGION:-us-east-1}
      s3_bucket: ${env:S3_BUCKET}
      compression: zstd
    marshaler: otlp_proto
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 1073741824
      batch: {min_size: 50000, flush_timeout: 30s}

service:
  extensions: [file_storage, health_check]
  pipelines:
    logs:
      receivers: [otlp, filelog]
      processors: [memory_limiter, resourcedetection]
      exporters: [otlp_grpc, awss3]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, resourcedetection]
      exporters: [otlp_grpc, awss3]
    traces:
      receivers: [otlp]
      processors: [memory_limiter, resourcedetection]
      exporters: [otlp_grpc, awss3]
