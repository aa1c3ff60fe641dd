#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=/dev/null
source anybolt.sh # anybolt puts this on PATH

declare -A totals=()

process() {
  # Inside $((...)) bash would run any $(...) in the word, so the word stays out of it.
  local count=${totals[$1]:-0}
  totals[$1]=$((++count))
  anybolt_emit_with --text "$1" --number "$count"
}

anybolt_run_bolt
