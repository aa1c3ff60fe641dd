#!/usr/bin/env bash
# The test program of protocol_spec/TEST_PROGRAM.md, for anybolt's shell client.
# shellcheck disable=SC2154,SC2317,SC2329 # the library sets the variables and calls the handlers
set -euo pipefail
# shellcheck source=/dev/null
source anybolt.sh

# Values arrive as JSON (--raw), so that they can be passed on exactly.
emit() { anybolt_emit_with --json "$@"; }

emit_task_ids() {
  emit "$1" --task-ids
  local IFS=,
  emit "[${ANYBOLT_TASK_IDS[*]}]" --stream other
}

# Sets `key` and `item` from a [key, item] pair.
split_pair() {
  key=$(jq -r '.[0]' <<<"$1")
  item=$(jq -c '.[1]' <<<"$1")
}

bolt() {
  initialize() {
    boot=null
    anybolt_conf wanted test.boot
    if [[ $wanted == true ]]; then anybolt_state_get_json boot boot; fi
  }

  process() {
    case $1 in
      '"stream"' | '"fail"' | '"fail-as"' | '"raise"' | '"print"' | '"log"' | '"get"' | '"delete"')
        anybolt_get text 2
        ;;
    esac
    case ${1//\"/} in
      echo) emit "$2" ;;
      describe)
        emit "$(jq -nc --arg c "$ANYBOLT_INPUT_COMPONENT" --arg s "$ANYBOLT_INPUT_STREAM" \
          "[\$c, \$s, $ANYBOLT_INPUT_TASK]")"
        ;;
      stream) emit "$2" --stream "$text" ;;
      direct) emit "$2" --stream direct --task "$2" ;;
      ack) anybolt_ack ;;
      fail) anybolt_fail "$text" ;;
      raise) anybolt_emit_with "--$text" ;; # bash has no exceptions: a refused option has a message
      print) echo "$text" ;;
      log) anybolt_log "$text" warn ;;
      task-ids) emit_task_ids "$2" ;;
      metric) anybolt_metric seen "$2" ;;
      unencodable) anybolt_emit $'not UTF-8: \xff' ;;
      fail-as) anybolt_fail "as asked" "$text" ;;
      get) anybolt_state_get_json item "$text" null && emit "$item" ;;
      delete) anybolt_state_delete "$text" ;;
      put) split_pair "$2" && anybolt_state_set_json "$key" "$item" ;;
      put-and-raise) split_pair "$2" && anybolt_state_set_json "$key" "$item" && false ;;
      append)
        split_pair "$2"
        anybolt_state_get_json list "$key"
        anybolt_state_set_json "$key" "${list%]},$item]"
        ;;
      boot) emit "$boot" ;;
      put-for-an-hour) split_pair "$2" && anybolt_state_set_json "$key" "$item" 3600 ;;
      unanchored) emit "$2" --unanchored ;;
      *) anybolt_emit "$ANYBOLT_INPUT_STREAM" ;;
    esac
  }

  cleanup() { anybolt_emit cleanup; }
  finish_request() { [[ $1 != '"raise"' ]] && emit "[\"finish\", $1]"; }
  abort_request() { anybolt_log "$1" warn; }

  anybolt_run_bolt --raw
}

manual_bolt() {
  held=()

  join() {
    emit "$1" --anchors held
    anybolt_ack_ids "${held[@]}"
    held=()
  }

  process() {
    held+=("$ANYBOLT_INPUT_ID")
    case $1 in
      '"join"') join "$2" ;;
      '"drop"') anybolt_fail_ids "as asked" retry "${held[@]}" && held=() ;;
      '"extend"') anybolt_extend ;;
      '"put"') split_pair "$2" && anybolt_state_set_json "$key" "$item" ;;
      '"ack-and-put"')
        anybolt_ack_ids "${held[@]}" && held=()
        split_pair "$2" && anybolt_state_set_json "$key" "$item"
        ;;
    esac
  }

  flush() { join '"flush"'; }

  anybolt_run_bolt --raw --manual-ack
}

# The queue is flat: three entries for each step.
read_steps() {
  anybolt_conf listed test.steps
  steps=()
  if [[ $listed != '[]' ]]; then mapfile -t steps < <(jq -c '.[][]' <<<"$listed"); fi
}

bare_spout() {
  initialize() {
    anybolt_conf finite test.finite
    read_steps
  }

  next_tuple() {
    local action=${steps[0]-} value=${steps[1]-} id=${steps[2]-}
    steps=("${steps[@]:3}")
    case ${action//\"/} in
      emit) if [[ $id == null ]]; then emit "$value"; else emit "$value" --id-json "$id"; fi ;;
      direct) emit "$value" --stream direct --task "$value" ;;
      print) echo "$value" ;;
      task-ids) emit_task_ids "$value" ;;
      reject) emit "$value" --id-json "$id" --reject rejected ;;
      get) anybolt_state_get_json item "$(jq -r . <<<"$value")" null && emit "$item" ;;
      put) split_pair "$value" && anybolt_state_set_json "$key" "$item" ;;
      put-and-raise) split_pair "$value" && anybolt_state_set_json "$key" "$item" && false ;;
      *) if [[ $finite == true ]]; then anybolt_done; fi ;;
    esac
  }

  anybolt_run_spout --raw
}

spout() {
  ack() { steps+=(emit "[\"ack\", $1]" null); }
  fail() { steps+=(emit "[\"fail\", $1]" "$1"); }
  bare_spout
}

position_spout() {
  initialize() { read_steps; }

  next_tuple() {
    anybolt_state_get at at 0
    ((3 * at < ${#steps[@]})) || { anybolt_done && return; }
    local action=${steps[3 * at]} value=${steps[3 * at + 1]} id=${steps[3 * at + 2]}
    case ${action//\"/} in
      emit) jq -c '.[]' <<<"$value" | while read -r item; do emit "$item"; done ;;
      raise) emit "$value" && false ;;
      reject) emit "$value" --id-json "$id" --reject rejected ;;
      task-ids) emit_task_ids "$value" ;;
      notify) emit "$value" && anybolt_when_saved anybolt_log "$(jq -r . <<<"$value")" warn ;;
    esac
    anybolt_state_set_json at $((at + 1))
  }

  anybolt_run_spout --keeps-position
}

"${ANYBOLT_TEST_ROLE/-/_}"
