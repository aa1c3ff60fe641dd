#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=clients/shell/anybolt.sh
source anybolt.sh

if [[ $1 == text ]]; then
  process() { anybolt_emit "$1"; }
else
  process() { anybolt_emit_with --all-fields; }
fi

anybolt_run_bolt
