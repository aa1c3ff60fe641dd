name: fixture
state: state
spouts:
  events:
    use: read_file
    with: {path: events.jsonl, format: jsonl, follow: "${HOLD:-false}"}
    fields: [key, time, n]
  others:
    use: read_file
    with: {path: others.jsonl, format: jsonl, follow: "${HOLD:-false}"}
    fields: [key, time, m]
bolts:
  by_time:
    python: ../../windows/gather.py
    config: {settings: {by: time, size: 10}}
    streams: {default: [key, start, end, value, partial], late: [key, time, n]}
    inputs: [{from: events}]
  by_count:
    command: node ../../windows/gather.js
    config: {settings: {by: count, size: 2}}
    tasks: 2
    fields: [key, start, end, value, partial]
    inputs: [{from: events, grouping: fields, by: [key]}]
  join:
    use: join
    with: {by: [key], time: time, within: 5, lateness: 1000}
    inputs: [{from: events}, {from: others}]
  out:
    python: ../format_1/out.py
    config: {hold: "${HOLD:-false}"}
    inputs: [{from: by_time}, {from: by_count}, {from: join}]
