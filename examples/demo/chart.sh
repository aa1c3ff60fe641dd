#!/usr/bin/env bash
# Draws a bar for each of the twelve commonest words.
set -euo pipefail
# shellcheck source=clients/shell/anybolt.sh
source anybolt.sh

totals=()

process() {
  totals+=("$2 $1")
}

cleanup() {
  local most=0 count word bar line
  ((${#totals[@]})) || return 0
  while read -r count word; do
    ((most)) || most=$count
    printf -v bar '%*s' $((40 * count / most)) ''
    printf -v line '%-12s %6d %s' "$word" "$count" "${bar// /#}"
    anybolt_emit "$line"
  done < <(printf '%s\n' "${totals[@]}" | sort -rn | sed -n 1,12p)
}

anybolt_run_bolt
