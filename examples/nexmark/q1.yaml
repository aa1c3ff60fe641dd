# Each bid, with its price in euros.
state: .state/q1
stateless: true
spouts:
  bids:
    use: read_file
    with: {path: events.jsonl, format: jsonl, under: Bid}
    fields: [auction, bidder, price, date_time, extra]
bolts:
  euros:
    python: queries.py:in_euros
    fields: [auction, bidder, price, date_time, extra]
    inputs: [{from: bids}]
  out: {use: write_file, with: {path: q1.jsonl}, inputs: [{from: euros}]}
