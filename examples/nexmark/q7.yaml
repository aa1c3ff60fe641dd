# The highest bids of each 10 seconds.
state: .state/q7
spouts:
  bids:
    use: read_file
    with: {path: events.jsonl, format: jsonl, under: Bid}
    fields: [auction, bidder, price, date_time]
bolts:
  highest:
    use: window
    with: {time: date_time, size: 10000, keep: {max: price}}
    inputs: [{from: bids}]
  out: {use: write_file, with: {path: q7.jsonl}, inputs: [{from: highest}]}
