# shellcheck shell=bash disable=SC2154,SC2034 # the library's files share globals
# Outliving a TERM that goes to every process at once, so that the host can stop in order.
#
# That TERM also kills the programs that a handler is running, and a shell goes on with whatever
# they had printed. Such a call must not count.

_anybolt_supervised='' # set if the host started this process, and will end it

_anybolt_outlive_term() {
  # In POSIX mode, a trap would make `read` lose part of a message.
  [[ $_anybolt_supervised && ! -o posix && ! $(trap -p TERM) ]] || return 0
  _anybolt_measure_children
  _anybolt_children_at_start=$_anybolt_children
  # Children would inherit an empty trap. By way of the journal, the call is judged before it next
  # emits, logs or uses state, or else at its end, and other calls pay nothing for a check.
  trap '[[ ! $_anybolt_calling ]] ||
    echo "0 $_anybolt_calls _anybolt_judge_interrupted_call;" >&"$_anybolt_journal_out"' TERM
}

# Sets _anybolt_children to a figure that grows whenever a child ends: the page faults of all that
# have. Only Linux tells it, and elsewhere it is empty.
_anybolt_measure_children() {
  local _stat=''
  read -r _stat 2>/dev/null <"/proc/$_anybolt_pid/stat" || :
  IFS=' ' read -r _ _ _ _ _ _ _ _ _anybolt_children _ <<<"${_stat##*) }"
}

_anybolt_judge_interrupted_call() {
  _anybolt_measure_children
  [[ ! $_anybolt_children || $_anybolt_children != "$_anybolt_children_at_start" ]] || return 0
  if [[ $_anybolt_calling ]]; then
    : # it is about to pass on what it got
  elif [[ $_anybolt_polling && ! ($_anybolt_keeps_position && $_anybolt_step_begun) ]] &&
    ((${#_anybolt_undo[@]} == 0)); then
    _anybolt_status=0 # a spout was waiting for something to emit, as in `sleep`
    return 0
  elif ((_anybolt_status)) && [[ ! $_anybolt_fatal ]]; then
    return 0 # the call has failed, so its input comes again
  fi
  _anybolt_die 143 'TERM may have killed a program that a handler was running'
}
