# How many people could have seen a link: its sharers, their followers, and a distinct count.
#
#   anybolt run reach.yaml
#   anybolt call reach reach example.com/launch
name: reach
config:
  topology.workers: 2
spouts:
  calls:
    use: rpc_calls
    with: {functions: [reach]}
bolts:
  sharers:
    python: sharers.py
    stateless: true
    fields: [request, sharer]
    inputs:
      - {from: calls, stream: reach}
  followers:
    command: node followers.js
    parallelism: 2
    stateless: true
    fields: [request, follower]
    inputs:
      - {from: sharers}
  distinct:
    python: distinct.py
    parallelism: 2
    coordinated: true
    stateless: true
    fields: [request, count]
    inputs:
      - {from: followers, grouping: fields, by: [follower]}
  total:
    command: node total.js
    coordinated: true
    stateless: true
    fields: [request, reach]
    inputs:
      - {from: distinct}
  results:
    use: rpc_results
    inputs:
      - {from: total}
