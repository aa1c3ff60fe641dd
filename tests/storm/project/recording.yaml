# Every grouping that both hosts can run, with one recording program as each component.
name: recording
config:
  out: ${OUT}/recording
  topology.message.timeout.secs: 120
  topology.max.spout.pending: 7
  nested: {list: [1, 2.5, é]}
spouts:
  source:
    python: recorder.py spout
    cwd: recording
    fields: [key, value]
    streams: {side: [note], unread: [nothing]}
bolts:
  middle:
    python: recorder.py bolt
    cwd: recording
    env: {GREETING: hello}
    config: {own: 1, topology.tick.tuple.freq.secs: 1}
    streams: {a: [key], b: [key], c: [key], d: [key], e: [key], f: [key]}
    inputs:
      - {from: source, grouping: fields, by: [key]}
      - {from: source, stream: side, grouping: all}
  Last:
    python: recorder.py bolt
    cwd: recording
    inputs:
      - {from: middle, stream: a}
      - {from: middle, stream: b, grouping: global}
      - {from: middle, stream: c, grouping: none}
      - {from: middle, stream: d, grouping: local_or_shuffle}
      - {from: middle, stream: e, grouping: partial_key, by: [key]}
