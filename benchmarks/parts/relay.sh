#!/usr/bin/env bash
set -euo pipefail
# shellcheck source=clients/shell/anybolt.sh
source anybolt.sh

process() { anybolt_emit_with --all-fields; }

anybolt_run_bolt
