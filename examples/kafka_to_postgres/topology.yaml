state: .state
stateless: true
spouts:
  hits:
    use: read_kafka
    with: {brokers: "${BROKERS}", topics: [hits], group: errors, scheme: json}
    fields: [page, status, ts]
bolts:
  errors: {python: "errors.py:only_errors", fields: [page, ts], inputs: [{from: hits}]}
  minutes:
    use: window
    with: {by: [page], time: ts, size: 60, lateness: 5, compute: {errors: count}}
    inputs: [{from: errors}]
  table:
    use: write_postgres
    with: {url: "${DATABASE_URL}", table: errors_by_minute}
    inputs: [{from: minutes}]
