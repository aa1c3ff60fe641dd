#!/usr/bin/env bash
# As count.py.
set -euo pipefail
# shellcheck source=/dev/null
source anybolt.sh

declare -A counts=()

process() {
  local count=${counts[$1]:-0}
  case $2 in
    crash) kill -KILL $$ ;;
    fail) anybolt_fail "told to fail" ;;
    census) counts[$1]=${#counts[@]} ;;
    *) counts[$1]=$((count + 1)) ;;
  esac
}

finish_request() {
  anybolt_emit_with --text "$1" --number "${counts[$1]:-0}"
  abort_request "$1"
}

abort_request() {
  unset 'counts[$1]'
}

anybolt_run_bolt
