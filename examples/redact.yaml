# Rehydrates the logs in testdata/ into the SQLite file redacted.db, without debug records. In bodies and in all
# attributes, at any depth, it removes passwords and tokens and masks email addresses and card numbers.
# It finds a secret by its key's name, as in `password=…`, `"token": …` or `--secret …`: add the names that you use.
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
    # With no error_mode, a record that cannot be redacted is set aside. A card number that is an int is one.
    log_statements:
      - context: log
        statements:
          - delete_nested_keys(body, "(?i)passw(or)?d|pwd|secret|token|authorization|api.?key|@")
          - replace_pattern(body, "\\b((?i:bearer)|Basic) [\\w.~+/=-]+", "$$1 ***")
          - replace_pattern(body, "(?i)((?:passw(?:or)?d|pwd|secret|token|authorization|api.?key)\\w*\\\\?[\"']?\\s*(?:=>|:)\\s*)(?:\"(?:\\\\.|[^\"\\\\])*\"|'[^']*'|.+)", "$$1\"***\"")
          - replace_pattern(body, "(?i)((?:passw(?:or)?d|pwd|secret|token|authorization|api.?key)\\w*[\"']?\\s*=\\s*|--(?:password|token|secret)\\s+)(?:\"(?:\\\\.|[^\"\\\\])*\"|'[^']*'|[^\\s&>][^\\s&]*)", "$$1\"***\"")
          - replace_pattern(body, "://(?:[^/\\s:]*:\\S*|[^/\\s]+)@", "://***@")
          - replace_pattern(body, "[\\pL\\pN_.+-]+@[\\pL\\pN_-]+(\\.[\\pL\\pN_-]+)+", "<email>")
          - replace_pattern(body, "\\b(?:[2-6]\\d{3}[ -]?(?:\\d{4}[ -]?){2}|3[47]\\d{2}[ -]?\\d{6}[ -]?\\d)(\\d{4})\\b", "****$$1")
      - context: log
        statements: &in_attributes
          - delete_nested_keys(attributes, "(?i)passw(or)?d|pwd|secret|token|authorization|api.?key|@")
          - replace_pattern(attributes, "\\b((?i:bearer)|Basic) [\\w.~+/=-]+", "$$1 ***")
          - replace_pattern(attributes, "(?i)((?:passw(?:or)?d|pwd|secret|token|authorization|api.?key)\\w*\\\\?[\"']?\\s*(?:=>|:)\\s*)(?:\"(?:\\\\.|[^\"\\\\])*\"|'[^']*'|.+)", "$$1\"***\"")
          - replace_pattern(attributes, "(?i)((?:passw(?:or)?d|pwd|secret|token|authorization|api.?key)\\w*[\"']?\\s*=\\s*|--(?:password|token|secret)\\s+)(?:\"(?:\\\\.|[^\"\\\\])*\"|'[^']*'|[^\\s&>][^\\s&]*)", "$$1\"***\"")
          - replace_pattern(attributes, "://(?:[^/\\s:]*:\\S*|[^/\\s]+)@", "://***@")
          - replace_pattern(attributes, "[\\pL\\pN_.+-]+@[\\pL\\pN_-]+(\\.[\\pL\\pN_-]+)+", "<email>")
          - replace_pattern(attributes, "\\b(?:[2-6]\\d{3}[ -]?(?:\\d{4}[ -]?){2}|3[47]\\d{2}[ -]?\\d{6}[ -]?\\d)(\\d{4})\\b", "****$$1")
      - {context: scope, statements: *in_attributes}
      - {context: resource, statements: *in_attributes}
  attributes:
    actions:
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
