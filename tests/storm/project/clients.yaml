# Each of our clients as a spout and as a bolt. Each client's bolt fails a word once.
name: clients
config: {out: "${OUT}/clients"}
spouts:
  python_lines: {python: components.py spout, fields: [line]}
  node_lines: {command: node components.js spout, fields: [line]}
  go_lines: {go: "components.go:spout", fields: [line]}
  shell_lines: {command: bash components.sh spout, fields: [line]}
  script_lines: {script: 'printf "%s\n" script "${UNSET:-to} é😀" "to be"', fields: [line]}
bolts:
  split:
    command: node components.js bolt
    fields: [word]
    inputs:
      - {from: python_lines}
      - {from: node_lines}
      - {from: go_lines}
      - {from: shell_lines}
      - {from: script_lines}
  relay:
    go: components.go:bolt
    fields: [word]
    inputs: [{from: split}]
  exclaim:
    command: bash components.sh bolt
    fields: [word]
    inputs: [{from: relay}]
  guard: # above the scripts, since a fail below one would replay its whole window
    python: components.py guard
    fields: [word]
    inputs: [{from: exclaim}]
  bracket:
    script: sed 's/.*/[&]/'
    mode: map
    fields: [word]
    inputs: [{from: guard}]
  keep:
    script: [grep, -v, "^.be"]
    mode: batch
    fields: [word]
    inputs: [{from: bracket}]
  count:
    python: components.py count
    tasks: 2
    inputs: [{from: keep, grouping: fields, by: [word]}]
