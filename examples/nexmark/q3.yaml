# Who in three states is selling in category 10?
state: .state/q3
stateless: true
spouts:
  auctions:
    use: read_file
    with: {path: events.jsonl, format: jsonl, under: Auction}
    fields: [id, seller, category]
  people:
    use: read_file
    with: {path: events.jsonl, format: jsonl, under: Person}
    fields: [id, name, city, state]
bolts:
  wanted: {python: "queries.py:in_category", fields: [id, seller], inputs: [{from: auctions}]}
  local: {python: "queries.py:local", fields: [id, name, city, state], inputs: [{from: people}]}
  offers:
    use: join
    with: {by: [seller], right_by: [id], within: forever}
    inputs: [{from: wanted}, {from: local}]
  out: {use: write_file, with: {path: q3.jsonl}, inputs: [{from: offers}]}
