# The bids on a few auctions.
state: .state/q2
stateless: true
spouts:
  bids:
    use: read_file
    with: {path: events.jsonl, format: jsonl, under: Bid}
    fields: [auction, price]
bolts:
  watched: {python: "queries.py:watched", fields: [auction, price], inputs: [{from: bids}]}
  out: {use: write_file, with: {path: q2.jsonl}, inputs: [{from: watched}]}
