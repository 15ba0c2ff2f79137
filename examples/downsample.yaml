# Replays archived metrics into the SQLite file downsampled.db, at one point for every five minutes. Needs no server.
# From the root of the repository:
#
#   cargo run --release -- --config examples/downsample.yaml
#   sqlite3 downsampled.db "SELECT TimeUnix, Attributes ->> 'device', Value FROM otel_metrics_sum ORDER BY 2, 1"
#
# To start over, delete downsampled.db and downsampled-state.

extensions:
  file_storage:
    directory: ./downsampled-state
    create_directory: true

receivers:
  filerehydration:
    directory: testdata/counters
    starting_time: 2024-03-01T13:00
    ending_time: 2024-03-01T13:59
    max_empty_polls: 0 # stop after one pass
    storage: file_storage # also keeps the open windows

processors:
  aggregate:
    period: 5m
    functions: [mean, max, p95] # for gauges; deltas are added up, and a cumulative sum keeps its last point

exporters:
  sqlite:
    path: downsampled.db

service:
  extensions: [file_storage]
  pipelines:
    metrics:
      receivers: [filerehydration]
      processors: [aggregate]
      exporters: [sqlite]
