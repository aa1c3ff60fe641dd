# The word count, written the plain Storm way: anybolt run topology.yaml
name: wordcount
spouts:
  sentences:
    python: sentences.py
    fields: [sentence]
bolts:
  split:
    python: split.py
    fields: [word]
    stateless: true
    inputs: [{from: sentences}]
  count:
    python: count.py
    parallelism: 2
    fields: [word, count]
    inputs: [{from: split, grouping: fields, by: [word]}]
  report:
    python: report.py
    inputs: [{from: count, grouping: global}]
