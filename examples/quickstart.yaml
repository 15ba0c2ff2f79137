# Rehydrates the small archive in testdata/ into the SQLite file freshet.db. Needs no server.
# From the root of the repository:
#
#   cargo run --release -- --config examples/quickstart.yaml
#
# A second run adds nothing. To start over, delete freshet.db and freshet-state.

extensions:
  file_storage:
    directory: ./freshet-state
    create_directory: true

receivers:
  filerehydration:
    directory: testdata/archive
    starting_time: 2024-03-01T13:00
    ending_time: 2024-03-01T14:00
    max_empty_polls: 0 # stop after one pass
    storage: file_storage

exporters:
  sqlite:
    path: freshet.db

service:
  extensions: [file_storage]
  pipelines:
    logs:
      receivers: [filerehydration]
      exporters: [sqlite]
    metrics:
      receivers: [filerehydration]
      exporters: [sqlite]
    traces:
      receivers: [filerehydration]
      exporters: [sqlite]
