# shellcheck shell=bash disable=SC2154 # the library's files share globals
# A bolt's verdicts on its input, which are gathered during a call and sent at its end.

declare -gA _anybolt_held=()  # by a dot and the id, each tuple that is not settled
declare -ga _anybolt_acks=()  # the ids that this call acked
declare -gA _anybolt_fails=() # by a dot and the id, the further keys of this call's fails

# anybolt_ack and its like take no ids, so that an empty array of ids can never mean the input.
_anybolt_need_input() {
  [[ $ANYBOLT_INPUT_ID ]] && (($1 == 0)) && return 0
  _anybolt_refuse "${FUNCNAME[1]} is for the current input: name others with ${FUNCNAME[1]}_ids"
}

anybolt_ack() {
  _anybolt_need_input "$#" && anybolt_ack_ids "$ANYBOLT_INPUT_ID"
}

# anybolt_fail [REASON [KIND]]
anybolt_fail() {
  _anybolt_need_input "$(($# > 2))" &&
    anybolt_fail_ids "${1-${FUNCNAME[1]} called anybolt_fail}" "${2-retry}" "$ANYBOLT_INPUT_ID"
}

anybolt_extend() {
  _anybolt_need_input "$#" && anybolt_extend_ids "$ANYBOLT_INPUT_ID"
}

# anybolt_ack_ids ID...
anybolt_ack_ids() {
  _anybolt_do _anybolt_note_acks "$@"
}

_anybolt_note_acks() {
  _anybolt_acks+=("$@")
}

# anybolt_fail_ids REASON KIND ID...
anybolt_fail_ids() {
  if [ "${2-}" = retry ] || [ "${2-}" = never ] || [ "${2-}" = unavailable ]; then
    _anybolt_do _anybolt_fail_with "$@"
  else
    _anybolt_refuse "a fail's kind is retry, never or unavailable, not '${2-}'"
  fi
}

# Takes a reason, a kind and ids. A tuple's first fail in a call stands, and beats an ack.
_anybolt_fail_with() {
  local _id
  _anybolt_quote_message "$1"
  for _id in "${@:3}"; do
    if [[ ${_anybolt_held[.$_id]-} && ! ${_anybolt_fails[.$_id]-} ]]; then
      _anybolt_fails[.$_id]=",\"reason\":$_anybolt_json,\"kind\":\"$2\""
    fi
  done
}

# anybolt_extend_ids ID...
anybolt_extend_ids() {
  _anybolt_do _anybolt_extend "$@"
}

_anybolt_extend() {
  local _id
  for _id; do
    if [[ $_anybolt_accepted && ${_anybolt_held[.$_id]-} ]]; then
      _anybolt_send "{\"command\":\"extend\",\"id\":\"$_id\"}"
    fi
  done
}

# Ends a call.
_anybolt_conclude() {
  local _id
  if [[ $_anybolt_failure || $_anybolt_step_begun ]] ||
    ((${#_anybolt_causes[@]} + ${#_anybolt_fails[@]})); then
    _anybolt_send_changes_and_fails
  fi
  for _id in "${_anybolt_acks[@]}"; do
    _anybolt_settle ack "$_id" ''
  done
  _anybolt_acks=() _anybolt_anchored_to=()
}

# If the call failed, or its state changes are undone, what it acked is failed instead. Changes
# cannot be undone for one tuple alone, so any fail undoes them all.
_anybolt_send_changes_and_fails() {
  local _id _undone=''
  if ((${#_anybolt_undo[@]})); then
    if [[ $_anybolt_failure ]] || ((${#_anybolt_fails[@]})) || ! _anybolt_commit; then
      _undone=${_anybolt_failure:-its call failed a tuple, and was undone}
      _anybolt_roll_back
      for _id in "${!_anybolt_causes[@]}"; do
        _anybolt_fail_with "$_undone" retry "${_id:1}"
        [[ $ANYBOLT_INPUT_ID || ! ${_anybolt_held[$_id]-} ]] || _anybolt_revoked["$_id"]=1
      done
      _anybolt_fail_with "$_undone" retry "${_anybolt_acks[@]}" "${_anybolt_anchored_to[@]}"
    fi
  fi
  [[ ! $_anybolt_steps ]] || _anybolt_end_step "$_undone"
  _anybolt_causes=()
  if [[ $_anybolt_failure ]]; then
    _anybolt_fail_with "$_anybolt_failure" retry "$ANYBOLT_INPUT_ID" "${_anybolt_acks[@]}"
    if [[ ! $_anybolt_accepted || ! $ANYBOLT_INPUT_ID ]]; then # no fail will carry the reason
      _anybolt_quote_message "$_anybolt_failure"
      _anybolt_send "{\"command\":\"error\",\"msg\":$_anybolt_json}"
    fi
  fi
  if ((${#_anybolt_fails[@]})); then
    # If one call fails several tuples, any of them may be the cause, so none is `alone`.
    local _alone=',"alone":true'
    ((${#_anybolt_fails[@]} == 1)) || _alone=''
    for _id in "${!_anybolt_fails[@]}"; do
      _anybolt_settle fail "${_id:1}" "${_anybolt_accepted:+${_anybolt_fails[$_id]}$_alone}"
    done
    _anybolt_fails=()
  fi
}

_anybolt_settle() {
  local _key=.$2
  if [[ ${_anybolt_held[$_key]-} ]]; then
    unset '_anybolt_held[$_key]'
    _anybolt_send "{\"command\":\"$1\",\"id\":\"$2\"$3}"
  fi
}
