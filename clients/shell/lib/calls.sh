# shellcheck shell=bash disable=SC2154,SC2034 # the library's files share globals
# One call of a handler. Its emits and logs leave at once. Its state changes and verdicts wait for
# its end, when it is known whether it failed.
#
# Only the main shell writes to the host. A subshell can change none of our variables, and its
# writes could interleave with another's, so it appends what it wants done to a journal instead.

_anybolt_calls=0    # numbers the calls
_anybolt_calling='' # set while a handler runs
_anybolt_failure='' # why this call failed
declare -ga _anybolt_late=()    # actions of background jobs that outlived their call
declare -ga _anybolt_anchors=() # the held tuples that the emit being built is anchored to
_anybolt_partial_line=''

_anybolt_call() {
  _anybolt_failure='' _anybolt_calls=$((_anybolt_calls + 1)) _anybolt_calling=1
  _anybolt_invoke "$@"
  _anybolt_calling=''
  _anybolt_collect
  if ((_anybolt_status)) && [[ ! $_anybolt_failure ]]; then
    _anybolt_failure="$1 returned status $_anybolt_status${_anybolt_cause:+: $_anybolt_cause}"
  fi
  _anybolt_conclude
}

# For handlers whose failure fails no tuple, so that going on would lose their work unseen.
_anybolt_call_or_exit() {
  _anybolt_call_fatally "${_anybolt_handlers[$1]}" "${@:2}"
}

_anybolt_call_fatally() {
  _anybolt_fatal=1
  _anybolt_call "$@"
  _anybolt_fatal=''
  [[ ! $_anybolt_failure ]] || _anybolt_die 1 "$_anybolt_failure"
}

# Testing a handler's status with `if` or `||` would switch `set -e` off inside it. So it is called
# bare, and where `set -e` would exit, this trap returns instead, frame by frame up to here.
_anybolt_invoke() {
  _anybolt_cause=''
  "$@"
  _anybolt_status=$?
}

_anybolt_catch_errors() {
  set -o errtrace
  trap '_anybolt_status=$? _anybolt_line=$LINENO
    if [[ $_anybolt_calling && $- == *e* ]]; then
      [[ ${FUNCNAME-} != _anybolt_invoke ]] || return 0
      : "${_anybolt_cause:=${BASH_SOURCE##*/}, line $_anybolt_line: $BASH_COMMAND}"
      return "$_anybolt_status"
    fi' ERR
}

_anybolt_need_start() {
  [[ $_anybolt_pid ]] ||
    _anybolt_die 78 'the topology is not known yet: call anybolt_ functions from a handler'
}

# Fails this call for the reason $1, whatever the handler goes on to do. Always returns 1.
_anybolt_refuse() {
  _anybolt_need_start
  _anybolt_do _anybolt_note_failure "$1" "$ANYBOLT_INPUT_ID" "${_anybolt_anchors[@]}"
  return 1
}

# The arguments after the reason are the tuples that fail with the call.
_anybolt_note_failure() {
  : "${_anybolt_failure:=$1}"
  _anybolt_fail_with "$1" retry "${@:2}"
}

# anybolt_abort_run REASON
anybolt_abort_run() {
  [[ $_anybolt_pid ]] || _anybolt_die 78 "$1"
  _anybolt_do _anybolt_die 78 "$1"
  exit 78 # ends a subshell
}

# Runs an action in the main shell, after those that subshells asked for earlier.
_anybolt_do() {
  if ((BASHPID == _anybolt_pid)); then
    _anybolt_collect
    "$@"
  else
    _anybolt_write_journal "$@"
  fi
}

# The file is unlinked at once, so nothing is left behind however the process ends.
_anybolt_open_journal() {
  local _path
  _path=$(mktemp) || _anybolt_die 78 'cannot make a temporary file: set TMPDIR'
  # shellcheck disable=SC2094 # one end for subshells, and one for the main shell
  exec {_anybolt_journal_out}>>"$_path" {_anybolt_journal_in}<"$_path"
  rm -f -- "$_path"
  _anybolt_journal_bytes=0
}

# A line is "process call chunk", short enough for one write. The last of an action ends in ";".
_anybolt_write_journal() {
  local LC_ALL=C _action _chunks=()
  printf -v _action '%q ' "$@"
  _anybolt_cut "$_action" 900
  _chunks=("${_chunks[@]/%/+}")
  _chunks[-1]="${_chunks[-1]::-1};"
  if ! printf "$BASHPID $_anybolt_calls %s\n" "${_chunks[@]}" >&"$_anybolt_journal_out"; then
    kill -KILL "$_anybolt_pid" # it would ack the input, with this action lost
    _anybolt_die 1 'cannot write to a temporary file'
  fi
}

_anybolt_collect() {
  local _line
  while IFS='' read -r -u "$_anybolt_journal_in" _line; do
    _anybolt_partial_line+=$_line
    _anybolt_replay_line
  done
  _anybolt_partial_line+=$_line
}

_anybolt_replay_line() {
  local _process=${_anybolt_partial_line%% *} _rest=${_anybolt_partial_line#* } _call _action
  _call=${_rest%% *} _rest=${_rest#* } _anybolt_partial_line=''
  _anybolt_journal_bytes=$((_anybolt_journal_bytes + ${#_rest}))
  local -n _unfinished=_anybolt_chunks_of_$_process # an array, as adding to a string copies it
  _unfinished+=("${_rest::-1}")
  [[ $_rest == *\; ]] || return 0
  printf -v _action %s "${_unfinished[@]}"
  unset "_anybolt_chunks_of_$_process"
  if ((_call == _anybolt_calls)); then
    eval "$_action" # every word of it was quoted by %q
  else
    _anybolt_late+=("$_action")
  fi
}

# What background jobs did since their calls ended makes a call of its own.
_anybolt_catch_up() {
  local _jobs=running
  # A new journal frees the old one's space, once no job can write to that any more.
  ((_anybolt_journal_bytes < 16 << 20)) || _jobs=$(jobs -pr)
  _anybolt_calls=$((_anybolt_calls + 1)) _anybolt_failure=''
  _anybolt_collect
  if [[ ! $_jobs ]]; then
    exec {_anybolt_journal_out}>&- {_anybolt_journal_in}<&-
    _anybolt_open_journal
  fi
  ((${#_anybolt_late[@]} == 0)) || _anybolt_call _anybolt_replay_late
}

_anybolt_replay_late() {
  local _action _actions=("${_anybolt_late[@]}")
  _anybolt_late=()
  for _action in "${_actions[@]}"; do
    eval "$_action"
  done
  # We cannot tell when a job's position covers its emits.
  if [[ $_anybolt_keeps_position && ($_anybolt_step_begun || ${#_anybolt_undo[@]} -gt 0) ]]; then
    _anybolt_die 78 'with --keeps-position, a handler must wait for jobs that emit or change state'
  fi
}
