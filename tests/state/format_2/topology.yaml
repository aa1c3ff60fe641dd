name: fixture
state: state
stateless: true
config: {topology.workers: 2}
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
  join:
    use: join
    with: {by: [key], time: time, within: 5, lateness: 1000}
    inputs: [{from: events}, {from: others}]
  out:
    python: ../format_1/out.py
    config: {hold: "${HOLD:-false}"}
    inputs: [{from: by_time}, {from: join}]
  copy:
    use: write_file
    with: {path: copy.jsonl}
    inputs: [{from: events}]
