# shellcheck shell=bash disable=SC2154 # the library's files share globals
# State. The arrays' keys are a dot and then the key's text.

_anybolt_state_offered=false
declare -gA _anybolt_state=()   # values, as JSON
declare -gA _anybolt_expires=() # in microseconds of Unix time
declare -gA _anybolt_undo=()    # for each key that this call changed: "expiry/value" as they were
declare -gA _anybolt_seen=()    # in a subshell, the keys that it has read
_anybolt_sweep_at=1024

_anybolt_need_state() {
  [[ $_anybolt_state_offered == true ]] && return 0
  _anybolt_need_start
  anybolt_abort_run "$ANYBOLT_COMPONENT keeps state, so anybolt must run it with a top-level \
\`state:\` directory in the topology"
}

# Sets _anybolt_json to the value of the key $1, or to nothing.
_anybolt_look_up() {
  _anybolt_need_state
  if ((BASHPID == _anybolt_pid)); then _anybolt_collect; else _anybolt_seen[.$1]=1; fi
  local _expiry=${_anybolt_expires[.$1]-}
  _anybolt_json=${_anybolt_state[.$1]-}
  if [[ $_expiry ]] && ((_expiry <= ${EPOCHREALTIME//[!0-9]/})); then
    _anybolt_json=''
  fi
}

# anybolt_state_has KEY
anybolt_state_has() {
  _anybolt_look_up "$1"
  [[ $_anybolt_json ]]
}

# anybolt_state_get VARIABLE KEY [DEFAULT]
anybolt_state_get() {
  _anybolt_look_up "$2"
  _anybolt_assign_text "$1" "the state of '$2'" "$_anybolt_json" "${@:3}"
}

# anybolt_state_get_json VARIABLE KEY [DEFAULT]
anybolt_state_get_json() {
  _anybolt_look_up "$2"
  [[ $_anybolt_json ]] || (($# > 2)) || return 1
  printf -v "$1" %s "${_anybolt_json:-$3}"
}

# anybolt_state_keys ARRAY
anybolt_state_keys() {
  local -n _result=$1
  local _key
  _anybolt_look_up ''
  _result=()
  for _key in "${!_anybolt_state[@]}"; do
    if anybolt_state_has "${_key:1}"; then
      _result+=("${_key:1}")
    fi
  done
}

# anybolt_state_set KEY TEXT [SECONDS]
anybolt_state_set() {
  _anybolt_set_as text "$@"
}

# anybolt_state_set_json KEY JSON [SECONDS]
anybolt_state_set_json() {
  _anybolt_set_as json "$@"
}

_anybolt_set_as() {
  local _expiry='' _whole _fraction
  _anybolt_need_state
  (($# == 3 || $# == 4)) || _anybolt_refuse 'setting state takes a key and a value' || return 1
  if (($# == 4)); then
    _whole=${4%.*}
    [[ ${#_whole} -le 10 && $4 == +([0123456789])?(.+([0123456789])) ]] ||
      _anybolt_refuse "a key's life must be 0 to 9999999999 seconds, not '${4::60}'" || return 1
    _fraction=${4:${#_whole}+1}000000
    _expiry=$((${EPOCHREALTIME//[!0-9]/} + 10#$_whole${_fraction::6}))
  fi
  _anybolt_encode text "$2" 'a state key' && _anybolt_encode "$1" "$3" "the state of '$2'" ||
    return 1
  _anybolt_change "$2" "$_anybolt_json" "$_expiry"
}

# anybolt_state_delete KEY
anybolt_state_delete() {
  _anybolt_need_state
  _anybolt_encode text "$1" 'a state key' && _anybolt_change "$1" '' ''
}

_anybolt_change() {
  if [[ ${_anybolt_seen[.$1]-} ]]; then
    _anybolt_do _anybolt_check_current "$1" "${_anybolt_state[.$1]-}" "$ANYBOLT_INPUT_ID"
  fi
  _anybolt_do _anybolt_apply_change "$@" "$ANYBOLT_INPUT_ID"
  ((BASHPID == _anybolt_pid)) || _anybolt_store "$@" # a subshell reads what it wrote
}

# A subshell has the state as of its start, so its change to the key $1, which it had as $2, could
# wipe out another's. $3 is its input.
_anybolt_check_current() {
  if [ "${_anybolt_state[.$1]-}" != "$2" ] && [[ ! ${_anybolt_revoked[.$3]-} ]]; then
    _anybolt_note_failure "a subshell changed the state of '${1::60}' from an outdated value: \
change a key in the main shell, or in one subshell for each call" "$3"
  fi
}

# $4 is the input that caused it. For a job that outlived its call, that is not the current one.
_anybolt_apply_change() {
  [[ ! ${_anybolt_revoked[.$4]-} ]] || return 0 # its retry will make the change
  _anybolt_causes[.$4]=1
  if [[ ! ${_anybolt_undo[.$1]-} ]]; then
    _anybolt_undo[.$1]=${_anybolt_expires[.$1]-}/${_anybolt_state[.$1]-}
  fi
  _anybolt_store "$@"
}

# Takes a key, its value or nothing, and its expiry or nothing. The subscripts of `unset` are in
# single quotes so that they are expanded once only.
_anybolt_store() {
  local _key=.$1
  if [[ $2 ]]; then _anybolt_state[$_key]=$2; else unset '_anybolt_state[$_key]'; fi
  if [[ $3 ]]; then _anybolt_expires[$_key]=$3; else unset '_anybolt_expires[$_key]'; fi
}

_anybolt_roll_back() {
  local _key _was _expiry
  for _key in "${!_anybolt_undo[@]}"; do
    _was=${_anybolt_undo[$_key]}
    _expiry=${_was%%/*}
    _anybolt_store "${_key:1}" "${_was:${#_expiry}+1}" "$_expiry"
  done
  _anybolt_undo=()
}

# Sends this call's changes as one message, which the host commits whole.
_anybolt_commit() {
  local IFS=, _key _keys=() _values=() _expires=() _deleted=() _expiry _message
  for _key in "${!_anybolt_undo[@]}"; do
    _anybolt_quote "${_key:1}"
    if [[ ${_anybolt_state[$_key]-} ]]; then
      _expiry=${_anybolt_expires[$_key]-}
      [[ $_expiry ]] && _expiry=${_expiry::-6}.${_expiry: -6} || _expiry=null
      _keys+=("$_anybolt_json") _values+=("${_anybolt_state[$_key]}") _expires+=("$_expiry")
    else
      _deleted+=("$_anybolt_json")
    fi
  done
  _message="{\"command\":\"state\",\"keys\":[${_keys[*]}],\"values\":[${_values[*]}]"
  _message+=",\"expires\":[${_expires[*]}],\"deleted\":[${_deleted[*]}]}"
  if ! _anybolt_fits "$_message"; then
    _anybolt_failure="a call's state changes are past the limit of $_anybolt_max_bytes bytes"
    return 1
  fi
  _anybolt_send "$_message"
  _anybolt_undo=() _anybolt_step_begun=$_anybolt_steps
  ((${#_anybolt_expires[@]} < _anybolt_sweep_at)) || _anybolt_sweep
}

# Frees expired keys each time the keys that expire have doubled.
_anybolt_sweep() {
  local _key _expiry _now=${EPOCHREALTIME//[!0-9]/}
  for _key in "${!_anybolt_expires[@]}"; do
    _expiry=${_anybolt_expires[$_key]}
    ((_expiry > _now)) || _anybolt_store "${_key:1}" '' ''
  done
  _anybolt_sweep_at=$((${#_anybolt_expires[@]} * 2 + 1024))
}

# Applies `state` messages until `start`. Keys that are not text are skipped. The host keeps them.
_anybolt_restore_state() {
  local LC_ALL=C _keys _values _expires _index _expiry _logged_at=$EPOCHSECONDS
  local -A _fields
  while :; do
    _anybolt_read 1
    _anybolt_members _fields "$_anybolt_message" || _anybolt_unreadable
    [[ ${_fields[.command]-} != '"start"' ]] || return 0
    _anybolt_split "${_fields[.keys]-}" || :
    _keys=("${_anybolt_items[@]}")
    _anybolt_split "${_fields[.values]-}" || :
    _values=("${_anybolt_items[@]}")
    _anybolt_split "${_fields[.expires]-}" || :
    _expires=("${_anybolt_items[@]}")
    for _index in "${!_keys[@]}"; do
      _expiry=''
      if [[ ${_expires[_index]-null} != null ]]; then
        printf -v _expiry %.6f "${_expires[_index]}"
        # Past 12 digits of seconds, the microseconds would overflow.
        ((${#_expiry} < 20)) && _expiry=$((10#${_expiry//[-.]/})) || _expiry=''
      fi
      _anybolt_restore_key "${_keys[_index]}" "${_values[_index]}" "$_expiry"
    done
    _anybolt_split "${_fields[.deleted]-}" || :
    for _index in "${_anybolt_items[@]}"; do
      _anybolt_restore_key "$_index" '' ''
    done
    if ((EPOCHSECONDS > _logged_at + 1)); then # the host kills a client that stays silent
      _logged_at=$EPOCHSECONDS
      anybolt_log "restored ${#_anybolt_state[@]} keys so far" debug
    fi
  done
}

_anybolt_restore_key() {
  if [[ $1 == \"* ]] && _anybolt_unquote "$1"; then
    _anybolt_store "$_anybolt_text" "$2" "$3"
  fi
}
