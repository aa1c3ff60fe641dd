name: fixture
state: state
config: {topology.message.timeout.secs: 3}
spouts:
  events:
    use: read_file
    with: {path: events.jsonl, format: jsonl, follow: "${FOLLOW:-false}"}
    fields: [key, time, n]
  others:
    use: read_file
    with: {path: others.jsonl, format: jsonl, follow: "${FOLLOW:-false}"}
    fields: [key, time, m]
bolts:
  python:
    python: ../../windows/gather.py
    config: {settings: {by: time, size: 10, slide: 5, lateness: 3}}
    tasks: 2
    streams: {default: [key, start, end, value, partial], late: [key, time, n]}
    inputs: [{from: events, grouping: fields, by: [key]}]
  node:
    command: node ../../windows/gather.js
    config: {settings: {by: time, size: 10, slide: 5, lateness: 3}}
    tasks: 2
    streams: {default: [key, start, end, value, partial], late: [key, time, n]}
    inputs: [{from: events, grouping: fields, by: [key]}]
  by_time:
    use: join
    with: {by: [key], time: time, within: 4, lateness: 3}
    tasks: 2
    inputs:
      - {from: events, grouping: fields, by: [key]}
      - {from: others, grouping: fields, by: [key]}
  by_clock:
    use: join
    with: {by: [n], right_by: [m], within: 3600}
    inputs: [{from: events}, {from: others}]
  out:
    python: ../format_1/out.py
    config: {hold: false}
    inputs:
      - {from: python}
      - {from: python, stream: late}
      - {from: node}
      - {from: node, stream: late}
      - {from: by_time}
      - {from: by_time, stream: unmatched}
      - {from: by_clock}
      - {from: by_clock, stream: unmatched}
