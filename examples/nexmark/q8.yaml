# People who joined and opened an auction in the same 10 seconds.
state: .state/q8
spouts:
  people:
    use: read_file
    with: {path: events.jsonl, format: jsonl, under: Person}
    fields: [id, name, date_time]
  auctions:
    use: read_file
    with: {path: events.jsonl, format: jsonl, under: Auction}
    fields: [seller, date_time]
bolts:
  joined:
    use: window
    with: {by: [id, name], time: date_time, size: 10000}
    inputs: [{from: people}]
  sold:
    use: window
    with: {by: [seller], time: date_time, size: 10000}
    inputs: [{from: auctions}]
  both:
    use: join
    with: {by: [id, start], right_by: [seller, start], time: start, within: 0}
    inputs: [{from: joined}, {from: sold}]
  out: {use: write_file, with: {path: q8.jsonl, fields: [id, name, start]}, inputs: [{from: both}]}
