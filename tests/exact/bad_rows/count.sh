# shellcheck shell=bash disable=SC2154
# Each way to write a bolt. It counts a row before it finds that the row is bad.
# shellcheck source=clients/shell/anybolt.sh
source anybolt.sh

shape=$1 fault=$2 has_state=$3 ids=() bad=()

count() {
  [[ $has_state == True ]] || return 0
  anybolt_state_get n n 0
  anybolt_state_set_json n $((n + 1))
}

process() {
  ids+=("$ANYBOLT_INPUT_ID") bad+=("$2")
  if [[ $shape == each ]] || ((${#ids[@]} == 7)); then flush; fi
}

flush() {
  local held=("${ids[@]}") marks=("${bad[@]}") at
  ids=() bad=()
  anybolt_ack_ids "${held[@]}"
  for at in "${!held[@]}"; do
    count
    [[ ${marks[at]} == true ]] || continue
    [[ $fault == fail ]] || return 1
    anybolt_fail_ids "it is bad" never "${held[at]}"
  done
}

anybolt_run_bolt --manual-ack
