# How many bids each bidder makes before a pause of 10 seconds.
state: .state/q11
spouts:
  bids:
    use: read_file
    with: {path: events.jsonl, format: jsonl, under: Bid}
    fields: [bidder, date_time]
bolts:
  sessions:
    use: window
    with: {by: [bidder], time: date_time, gap: 10000, compute: {bids: count}}
    inputs: [{from: bids}]
  out: {use: write_file, with: {path: q11.jsonl}, inputs: [{from: sessions}]}
