#!/usr/bin/env bash
# The spout and the count of exact.py, in bash.
set -euo pipefail
# shellcheck source=clients/shell/anybolt.sh
source anybolt.sh

declare n total

next_tuple() {
  anybolt_state_get n next 0
  if ((n == ${#keys[@]})); then
    anybolt_done
  else
    anybolt_emit_with --number "$n" --text "${keys[n]}"
    anybolt_state_set_json next $((n + 1))
  fi
}

process() {
  anybolt_state_get total "$2" 0
  anybolt_state_set_json "$2" $((total + 1))
  anybolt_emit_with --number $((total + 1)) --field key
}

if [[ $1 == Keys ]]; then
  mapfile -t keys <keys.txt
  anybolt_run_spout --keeps-position
else
  anybolt_run_bolt
fi
