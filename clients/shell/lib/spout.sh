# shellcheck shell=bash disable=SC2154 # the library's files share globals
# A spout's loop.

_anybolt_done='' _anybolt_keeps_position=''
_anybolt_polling='' # set while `next_tuple` is called
declare -ga _anybolt_rejected=() # as JSON, the ids of tuples rejected with no host to take them

# anybolt_run_spout [--keeps-position] [--raw]
anybolt_run_spout() {
  while (($#)); do
    case $1 in
      --keeps-position) _anybolt_keeps_position=1 ;;
      --raw) _anybolt_raw=1 ;;
      *) _anybolt_die 78 "anybolt_run_spout takes --keeps-position and --raw, not '$1'" ;;
    esac
    shift
  done
  _anybolt_start spout next_tuple ack fail activate deactivate
  while :; do
    _anybolt_receive_command
    case $_anybolt_command in
      next) _anybolt_handle_next ;;
      ack) _anybolt_call_with_id ack "$_anybolt_id" ;;
      fail)
        _anybolt_done=''
        _anybolt_unquote "$_anybolt_reason" || :
        _anybolt_call_with_id fail "$_anybolt_id" "$_anybolt_text"
        ;;
      saved) _anybolt_handle_saved "$_anybolt_count" ;;
      activate | deactivate | cleanup) _anybolt_call_or_exit "$_anybolt_command" ;;
    esac
    while ((${#_anybolt_rejected[@]})); do
      _anybolt_id=${_anybolt_rejected[0]} _anybolt_rejected=("${_anybolt_rejected[@]:1}")
      _anybolt_call_with_id ack "$_anybolt_id"
    done
    _anybolt_send '{"command":"sync"}'
  done
}

_anybolt_handle_next() {
  _anybolt_catch_up
  [[ ! $_anybolt_failure ]] || _anybolt_die 1 "$_anybolt_failure"
  _anybolt_polling=1
  _anybolt_call_or_exit next_tuple
  _anybolt_polling=''
  if [[ $_anybolt_done && $_anybolt_accepted ]]; then
    _anybolt_send '{"command":"done"}'
  fi
  _anybolt_done=''
}

# Calls the handler $1 with the id whose JSON is $2, and any further arguments.
_anybolt_call_with_id() {
  [[ ${_anybolt_handlers[$1]} != : ]] || return 0
  if [[ $_anybolt_raw ]]; then
    _anybolt_text=$2
  elif ! _anybolt_unquote "$2"; then
    _anybolt_die 78 "the id $2 cannot be read as text: it has $_anybolt_problem. Use --raw"
  fi
  _anybolt_call_or_exit "$1" "$_anybolt_text" "${@:3}"
}

# Sets _anybolt_command, and as JSON _anybolt_id, _anybolt_reason and _anybolt_count.
_anybolt_receive_command() {
  local LC_ALL=C
  _anybolt_receive 18 # {"command":"next"}
  if [[ $_anybolt_message == '{"command":"next","id":""'* ]]; then
    _anybolt_command=next
    return 0
  fi
  if [[ $_anybolt_message == '{"command":"ack","id":'*\} &&
    ${_anybolt_message:22} != *[,\ ]* ]]; then
    _anybolt_command=ack _anybolt_id=${_anybolt_message:22:-1}
    return 0
  fi
  local -A _fields
  _anybolt_members _fields "$_anybolt_message" || _anybolt_unreadable
  _anybolt_unquote "${_fields[.command]-}" || :
  _anybolt_command=$_anybolt_text _anybolt_id=${_fields[.id]-} _anybolt_reason=${_fields[.reason]-}
  _anybolt_count=${_fields[.count]-}
}

anybolt_done() {
  _anybolt_need_start
  [[ $_anybolt_role == spout ]] || _anybolt_refuse 'anybolt_done is for spouts' || return 1
  _anybolt_do _anybolt_note_done
}

_anybolt_note_done() {
  _anybolt_done=1
}

# Storm has no dead letters: the reason is reported, and the spout gets the ack that it expects.
_anybolt_reject_locally() {
  _anybolt_quote_message "rejected $1: $2"
  _anybolt_send "{\"command\":\"error\",\"msg\":$_anybolt_json}"
  _anybolt_rejected+=("$1")
}
