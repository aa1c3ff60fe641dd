# shellcheck shell=bash disable=SC2154,SC2034 # the library's files share globals
# Steps: work that the host takes whole or not at all. Each call that changes state, or emits
# without anchors, is one step.

_anybolt_steps=''      # set if we accepted them
_anybolt_step_begun='' # set once this call has sent something that belongs to a step
_anybolt_fatal=''      # set during a call whose failure ends the process
declare -gA _anybolt_causes=() # by a dot and the id, the inputs behind this call's step
declare -gA _anybolt_revoked=() # likewise, those that were failed under a job that may still run
declare -ga _anybolt_anchored_to=() # the held tuples that this call's emits are anchored to

# The host drops a step when one of its inputs fails. A call with no input can be undone only while
# we still have its emits, so they wait here. Anchored ones wait behind them, to keep the order.
declare -ga _anybolt_waiting=() _anybolt_waiting_anchors=()

# Commands for `saved`, quoted by %q: this call's, and then an entry for each step that has asked.
_anybolt_watchers=''
declare -ga _anybolt_unsaved=()

# Takes an emit, the input that caused it or nothing, and its number of anchors.
_anybolt_send_in_step() {
  (($3)) || _anybolt_causes[.$2]=1
  if [[ $_anybolt_role == bolt && ! $ANYBOLT_INPUT_ID ]] && ((!$3 || ${#_anybolt_waiting[@]})); then
    _anybolt_waiting+=("$1") _anybolt_waiting_anchors+=("$3")
    ((${#_anybolt_waiting[@]} < 1000)) || _anybolt_send_waiting # the host kills a silent client
  else
    (($3)) || _anybolt_step_begun=1
    _anybolt_send "$1"
  fi
}

# With $1 set, only the anchored ones. The others are dropped.
_anybolt_send_waiting() {
  local _index
  for _index in "${!_anybolt_waiting[@]}"; do
    if ((_anybolt_waiting_anchors[_index] == 0)); then
      [[ ! ${1-} ]] || continue
      _anybolt_step_begun=1
    fi
    _anybolt_send "${_anybolt_waiting[_index]}"
  done
  _anybolt_waiting=() _anybolt_waiting_anchors=()
}

# Ends this call's step, if it made one. $1 is set if its changes to state were undone.
_anybolt_end_step() {
  if [[ $_anybolt_failure && $_anybolt_fatal ]]; then
    return 0 # the exit that follows drops the step
  fi
  if [[ $1 && $_anybolt_step_begun && ! $ANYBOLT_INPUT_ID ]]; then
    _anybolt_die 1 "a call with no input was undone after some of its emits had left: \
${_anybolt_failure:-it failed a tuple}"
  fi
  ((${#_anybolt_waiting[@]} == 0)) || _anybolt_send_waiting "$1"
  [[ $_anybolt_step_begun ]] || return 0
  local _id _inputs='' _keys=''
  for _id in "${_anybolt_acks[@]}"; do
    _anybolt_causes[.$_id]=1
  done
  for _id in "${!_anybolt_causes[@]}"; do
    # A dead letter gets no retry, so it must not drop the emits of a call that stands.
    [[ $1$_anybolt_failure || ${_anybolt_fails[$_id]-} != *'"kind":"never"' ]] || continue
    [[ ! ${_anybolt_held[$_id]-} ]] || _inputs+=",\"${_id:1}\""
  done
  [[ ! $_inputs ]] || _keys=",\"inputs\":[${_inputs:1}]"
  if [[ $_anybolt_watchers ]]; then
    _anybolt_unsaved+=("$_anybolt_watchers") _anybolt_watchers='' _keys=',"notify":true'
  fi
  _anybolt_step_begun=''
  _anybolt_send "{\"command\":\"step\"$_keys}"
}

# anybolt_when_saved COMMAND [ARGUMENT...]
anybolt_when_saved() {
  _anybolt_need_start
  [[ $_anybolt_keeps_position ]] && (($#)) ||
    _anybolt_refuse 'anybolt_when_saved takes a command, and needs --keeps-position' || return 1
  _anybolt_do _anybolt_watch "$@"
}

_anybolt_watch() {
  local _words
  printf -v _words ' %q' "$@"
  _anybolt_watchers+="_anybolt_call_fatally$_words;" _anybolt_step_begun=1
}

# Runs the commands of the $1 oldest steps that asked.
_anybolt_handle_saved() {
  local _commands _saved=("${_anybolt_unsaved[@]::$1}")
  _anybolt_unsaved=("${_anybolt_unsaved[@]:$1}")
  for _commands in "${_saved[@]}"; do
    eval "$_commands" # every word of it was quoted by %q
  done
}
