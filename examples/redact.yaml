# Rehydrates the logs in testdata/ into the SQLite file redacted.db, without debug records, secrets or personal data.
# Needs no server. From the root of the repository:
#
#   cargo run --release -- --config examples/redact.yaml
#
# A second run adds nothing. To start over, delete redacted.db and redacted-state.

extensions:
  file_storage:
    directory: ./redacted-state
    create_directory: true

receivers:
  filerehydration:
    directory: testdata/archive
    starting_time: 2024-03-01T13:00
    ending_time: 2024-03-01T14:00
    max_empty_polls: 0 # stop after one pass
    storage: file_storage

processors:
  filter:
    log_conditions:
      # A record with no severity has the number 0, and stays.
      - log.severity_number >= SEVERITY_NUMBER_TRACE and log.severity_number < SEVERITY_NUMBER_INFO
  transform:
    error_mode: propagate # store nothing that could not be redacted
    log_statements:
      # The patterns reach only text, so a body that is a map or a list becomes JSON first.
      - set(log.body, String(log.body)) where IsMap(log.body) or IsList(log.body)
      - replace_pattern(log.body, "[\\w.+-]+@[\\w-]+(\\.[\\w-]+)+", "<email>")
      - replace_pattern(log.body, "\\b(?:\\d{4}[ -]?){3}(\\d{4})\\b", "****$$1")
  attributes:
    actions:
      - {action: delete, pattern: "(?i)password|secret|token|authorization"}
      - {action: hash, key: order.id} # still good for joins
  resource:
    attributes:
      - {action: delete, key: host.name}

exporters:
  sqlite:
    path: redacted.db

service:
  extensions: [file_storage]
  pipelines:
    logs:
      receivers: [filerehydration]
      processors: [filter, transform, attributes, resource]
      exporters: [sqlite]
