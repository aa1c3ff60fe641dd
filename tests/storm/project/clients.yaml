# Each of our clients as a spout and as a bolt. Each client's bolt fails one word, once.
name: clients
config: {out: "${OUT}"}
spouts:
  python_lines: {python: components.py spout, fields: [line]}
  node_lines: {command: node components.js spout, fields: [line]}
  shell_lines: {command: bash components.sh spout, fields: [line]}
  script_lines: {script: 'printf "%s\n" script "${UNSET:-to} é😀" "to be"', fields: [line]}
bolts:
  split:
    command: node components.js bolt
    fields: [word]
    inputs: [{from: python_lines}, {from: node_lines}, {from: shell_lines}, {from: script_lines}]
  exclaim:
    command: bash components.sh bolt
    fields: [word]
    inputs: [{from: split}]
  bracket:
    script: sed 's/.*/[&]/'
    mode: map
    fields: [word]
    inputs: [{from: exclaim}]
  keep:
    script: [grep, -v, "^.be"]
    mode: filter
    fields: [word]
    inputs: [{from: bracket}]
  count:
    python: components.py bolt
    tasks: 2
    inputs: [{from: keep, grouping: fields, by: [word]}]
