# Replays archived byte counters into the SQLite file rates.db, as bits per second. Needs no server.
# From the root of the repository:
#
#   cargo run --release -- --config examples/counter-to-rate.yaml
#   sqlite3 rates.db "SELECT TimeUnix, Attributes ->> 'device', Value FROM otel_metrics_gauge ORDER BY 2, 1"
#
# To start over, delete rates.db and rates-state.

extensions:
  file_storage:
    directory: ./rates-state
    create_directory: true

receivers:
  filerehydration:
    directory: testdata/counters
    starting_time: 2024-03-01T13:00
    ending_time: 2024-03-01T14:00
    max_empty_polls: 0 # stop after one pass
    storage: file_storage # also keeps the baselines of derive

processors:
  derive:
    keys: [system.network.io *8]
    reorder_window: 2m # the objects of one minute are in random order

exporters:
  sqlite:
    path: rates.db

service:
  extensions: [file_storage]
  pipelines:
    metrics:
      receivers: [filerehydration]
      processors: [derive]
      exporters: [sqlite]
