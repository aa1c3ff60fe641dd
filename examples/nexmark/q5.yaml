# The auctions with the most bids in the last 10 seconds, every 2 seconds.
state: .state/q5
spouts:
  bids:
    use: read_file
    with: {path: events.jsonl, format: jsonl, under: Bid}
    fields: [auction, date_time]
bolts:
  counts:
    use: window
    with: {by: [auction], time: date_time, size: 10000, slide: 2000, compute: {num: count}}
    inputs: [{from: bids}]
  hottest:
    use: window
    with: {time: start, size: 2000, keep: {max: num}}
    inputs: [{from: counts}]
  out: {use: write_file, with: {path: q5.jsonl}, inputs: [{from: hottest}]}
