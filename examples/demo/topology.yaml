# Counts the words of anybolt's own manual, with a bolt in each of three languages.
name: demo
spouts:
  manual:
    use: read_file
    with: {path: [../../docs/*.md, ../../protocol_spec/*.md]}
bolts:
  split:
    command: node split.js
    fields: [word]
    stateless: true
    inputs: [{from: manual}]
  count:
    python: count.py
    parallelism: 2
    fields: [word, count]
    inputs: [{from: split, grouping: fields, by: [word]}]
  chart:
    command: bash chart.sh
    fields: [line]
    inputs: [{from: count, grouping: global}]
  screen:
    use: write_file
    with: {path: "-", format: text}
    inputs: [{from: chart}]
