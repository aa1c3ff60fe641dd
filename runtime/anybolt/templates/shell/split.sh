#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=/dev/null
source anybolt.sh # anybolt puts this on PATH

# The emits are anchored to the input. It is acked on status 0, and fails on any other.
process() {
  local words word
  read -ra words <<<"${1,,}"
  for word in "${words[@]}"; do
    anybolt_emit "$word"
  done
}

anybolt_run_bolt
