name: orders
state: .state
spouts:
  orders:
    use: read_file
    with: {path: orders.jsonl, format: jsonl}
    fields: [order, customer, time]
  payments:
    use: read_file
    with: {path: payments.jsonl, format: jsonl}
    fields: [order, cents, time]
bolts:
  paid:
    use: join
    with: {by: [order], time: time, within: 3600, lateness: 600}
    parallelism: 2
    inputs:
      - {from: orders, grouping: fields, by: [order]}
      - {from: payments, grouping: fields, by: [order]}
  totals:
    python: totals.py
    parallelism: 2
    stateless: true                              # all that it keeps is in state
    fields: [customer, cents]
    inputs:
      - {from: paid, grouping: fields, by: [customer]}
  report:
    use: write_file
    with: {path: totals.jsonl}
    inputs: [{from: totals}]
  unmatched:
    use: write_file
    with: {path: unmatched.jsonl, fields: [side, order, customer, cents]}
    inputs: [{from: paid, stream: unmatched}]
