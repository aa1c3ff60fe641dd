# shellcheck shell=bash
set -euo pipefail
# shellcheck source=/dev/null
source anybolt.sh

todo=(shell "a/b not")
doomed=shell
out=

initialize() { anybolt_conf out out; }

next_tuple() {
  ((${#todo[@]})) || { anybolt_done; return; }
  anybolt_emit_with --id "${todo[0]}" --text "${todo[0]}"
  todo=("${todo[@]:1}")
}

ack() { echo "[\"ack\", \"$1\"]" >>"$out/verdicts"; }

fail() {
  echo "[\"fail\", \"$1\"]" >>"$out/verdicts"
  todo+=("$1")
}

process() {
  if [[ $1 == "$doomed" ]]; then
    doomed=
    anybolt_fail once
  else
    anybolt_emit "$1!"
  fi
}

"anybolt_run_$1"
