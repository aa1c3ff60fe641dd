# shellcheck shell=bash disable=SC2154,SC2034 # the library's files share globals
# The streams to the host, the handshake, and logging.

_anybolt_pid=''      # the main shell's, from the handshake on
_anybolt_accepted='' # set if the host offered its extensions
_anybolt_max_bytes=$((64 << 20))
declare -ga _anybolt_queue=() # messages that came before some task ids
_anybolt_queue_start=0
declare -gA _anybolt_conf=() _anybolt_components=() _anybolt_handlers=()
declare -gA _anybolt_stream_json=() _anybolt_stream_width=() _anybolt_positions=()
declare -gA _anybolt_levels=([.trace]=0 [.debug]=1 [.info]=2 [.warn]=3 [.error]=4)

# Exits with the status $1. The host ends the whole run on 78, and restarts us on any other.
_anybolt_die() {
  printf 'anybolt.sh: %s\n' "$2" >&2
  exit "$1"
}

# Moves the protocol out of the way of `echo` and of children that read their input.
_anybolt_take_streams() {
  [[ ! ${ANYBOLT_ENDPOINT-} ]] || _anybolt_die 78 'bash cannot speak ZeroMQ: use transport stdio'
  [[ ${ANYBOLT_DIALECT-} != msgpack ]] || _anybolt_die 78 'bash cannot speak msgpack: use json'
  exec {_anybolt_in}<&0 {_anybolt_out}>&1 </dev/null >&2
  # A locale that is not installed acts as C, and bash would warn at each return to it.
  # shellcheck disable=SC2269 # assigning it makes bash try it
  if [[ ${LC_ALL-} && $({ LC_ALL=${LC_ALL}; } 2>&1) ]]; then
    LC_ALL=C
  fi
}

_anybolt_send() {
  printf '%s\nend\n' "$1" >&"$_anybolt_out" || exit 1
}

# Whether the host takes a message of this text and a little more.
_anybolt_fits() {
  ((${#1} * 4 + 64 < _anybolt_max_bytes)) && return 0
  local LC_ALL=C
  ((${#1} + 64 < _anybolt_max_bytes))
}

# Sets _anybolt_message, or exits at the end of the input. A line from a pipe costs a system call
# for each byte, but a known count costs one, so $1 says how long the message must at least be.
# The caller sets the C locale.
_anybolt_read() {
  local _start _end
  read -r -u "$_anybolt_in" -N "$1" _start &&
    IFS='' read -r -u "$_anybolt_in" _anybolt_message &&
    read -r -u "$_anybolt_in" -N 4 _end || exit 0
  _anybolt_message=$_start$_anybolt_message
  [[ $_end == $'end\n' ]] || _anybolt_unreadable
}

_anybolt_unreadable() {
  _anybolt_die 1 "this is not a message from a host: ${_anybolt_message::200}"
}

_anybolt_receive() {
  if ((${#_anybolt_queue[@]})); then
    _anybolt_message=${_anybolt_queue[_anybolt_queue_start]}
    unset '_anybolt_queue[_anybolt_queue_start]'
    _anybolt_queue_start=$((${#_anybolt_queue[@]} ? _anybolt_queue_start + 1 : 0))
  else
    _anybolt_read "$1"
  fi
}

_anybolt_await_task_ids() {
  local LC_ALL=C
  _anybolt_read 1
  until [[ $_anybolt_message == \[* ]]; do
    _anybolt_queue+=("$_anybolt_message")
    _anybolt_read 1
  done
  _anybolt_split "$_anybolt_message" || _anybolt_unreadable
  ANYBOLT_TASK_IDS=("${_anybolt_items[@]}")
}

# Greets the host as the role $1, and runs `initialize`. The other arguments name the role's
# handlers, the one that it cannot do without first.
_anybolt_start() {
  _anybolt_role=$1
  shift
  declare -F "$1" >/dev/null || _anybolt_die 78 "a $_anybolt_role needs a function named $1"
  _anybolt_find_handlers initialize cleanup "$@"
  _anybolt_handshake
  [[ $_anybolt_steps || ! $_anybolt_keeps_position ]] ||
    _anybolt_die 78 'this host cannot keep a position: --keeps-position needs one that offers steps'
  _anybolt_catch_errors
  if [[ $_anybolt_accepted ]]; then
    _anybolt_restore_state
  fi
  _anybolt_call_or_exit initialize
  _anybolt_outlive_term
  if [[ $_anybolt_accepted ]]; then
    _anybolt_send '{"command":"sync"}'
  fi
}

_anybolt_find_handlers() {
  local _name _camel
  for _name; do
    _anybolt_handlers[$_name]=$_name
    if declare -F "$_name" >/dev/null; then continue; fi
    _anybolt_handlers[$_name]=:
    _camel=${_name#*_} _camel=${_name%_*}${_camel^}
    if [[ $_name == *_* ]] && declare -F "$_camel" >/dev/null; then
      _anybolt_die 78 "$_camel would be ignored: name it $_name"
    fi
  done
}

_anybolt_handshake() {
  local LC_ALL=C _acceptance=''
  local -A _handshake _offer
  _anybolt_read 1
  _anybolt_members _handshake "$_anybolt_message" || _anybolt_unreadable
  _anybolt_members _anybolt_conf "${_handshake[.conf]-}" || _anybolt_unreadable
  ANYBOLT_CONTEXT=${_handshake[.context]-}
  _anybolt_read_context
  if _anybolt_members _offer "${_handshake[.anybolt]-}" &&
    [[ ${_offer[.dialects]-} == *'"json"'* ]]; then
    [[ ${_offer[.role]} == "\"$_anybolt_role\"" ]] ||
      _anybolt_die 78 "this is a $_anybolt_role, but the topology runs it as a ${_offer[.role]}"
    _anybolt_accepted=1
    if [[ ${_offer[.steps]-} == true ]] &&
      [[ $_anybolt_role == bolt || $_anybolt_keeps_position ]]; then
      _anybolt_steps=',"steps":true'
    fi
    _acceptance=",\"anybolt\":{\"version\":1,\"dialect\":\"json\"$_anybolt_steps}"
    _anybolt_max_bytes=${_offer[.max_frame_bytes]-$_anybolt_max_bytes}
    _anybolt_state_offered=${_offer[.state]-false}
    [[ ${_offer[.supervised]-} != true ]] || _anybolt_supervised=1
  fi
  _anybolt_pid=$BASHPID
  if _anybolt_unquote "${_handshake[.pidDir]-}" && [[ -d $_anybolt_text ]]; then
    true >|"$_anybolt_text/$_anybolt_pid" || :
  fi
  _anybolt_send "{\"pid\":$_anybolt_pid$_acceptance}"
}

_anybolt_read_context() {
  local -A _context _sources _streams
  local _source _stream _field _position
  _anybolt_members _context "$ANYBOLT_CONTEXT" || _anybolt_unreadable
  _anybolt_unquote "${_context[.componentid]-}" || :
  ANYBOLT_COMPONENT=$_anybolt_text ANYBOLT_TASK_ID=${_context[.taskid]-}
  _anybolt_owners=${_context['.task->component']-} # It may be long, and few scripts need it.

  _anybolt_members _streams "${_context['.stream->outputfields']-}" || :
  for _stream in "${!_streams[@]}"; do
    _anybolt_quote_message "${_stream:1}"
    _anybolt_split "${_streams[$_stream]}" || :
    _anybolt_stream_json[$_stream]=$_anybolt_json
    _anybolt_stream_width[$_stream]=${#_anybolt_items[@]}
  done

  _anybolt_members _sources "${_context['.source->stream->fields']-}" || :
  for _source in "${!_sources[@]}"; do
    _anybolt_members _streams "${_sources[$_source]}" || :
    for _stream in "${!_streams[@]}"; do
      _anybolt_split "${_streams[$_stream]}" || :
      _anybolt_name_source "${_source:1}" "${_stream:1}"
      _position=0
      for _field in "${_anybolt_items[@]}"; do
        _anybolt_unquote "$_field" || :
        _anybolt_positions[$_anybolt_source$_anybolt_text]=$((++_position))
      done
    done
  done
}

# Sets _anybolt_source to what comes before a field's name in a key of _anybolt_positions.
_anybolt_name_source() {
  _anybolt_source="${#1} ${#2} $1$2"
}

# anybolt_conf VARIABLE KEY [DEFAULT]
anybolt_conf() {
  _anybolt_need_start
  _anybolt_assign_text "$1" "the setting $2" "${_anybolt_conf[.$2]-}" "${@:3}"
}

# anybolt_tasks_of ARRAY COMPONENT
anybolt_tasks_of() {
  local -n _result=$1
  local _task _sorted=()
  _anybolt_need_start
  ((${#_anybolt_components[@]})) || _anybolt_members _anybolt_components "$_anybolt_owners" || :
  for _task in "${!_anybolt_components[@]}"; do
    _anybolt_unquote "${_anybolt_components[$_task]}" || :
    if [ "$_anybolt_text" = "$2" ]; then
      _sorted[${_task:1}]=${_task:1}
    fi
  done
  _result=("${_sorted[@]}")
}

# Sets the variable named $1 to the text of the JSON $3, which errors call $2. With no JSON it sets
# the default $4, or else fails.
_anybolt_assign_text() {
  if [[ ! $3 ]]; then
    (($# > 3)) || return 1
    printf -v "$1" %s "$4"
  elif _anybolt_unquote "$3"; then
    printf -v "$1" %s "$_anybolt_text"
  else
    _anybolt_refuse "$2 cannot be read as text: it has $_anybolt_problem"
  fi
}

# anybolt_log TEXT [LEVEL]
anybolt_log() {
  local _level=${_anybolt_levels[.${2-info}]-}
  if [[ ! $_level ]] || (($# > 2)); then
    _anybolt_refuse 'anybolt_log takes one text, and then trace, debug, info, warn or error'
    return 1
  fi
  _anybolt_report log "${1-}" ",\"level\":$_level"
}

# anybolt_error TEXT
anybolt_error() {
  _anybolt_report error "${1-}" ''
}

_anybolt_report() {
  if [[ $_anybolt_pid ]]; then
    _anybolt_quote_message "$2"
    _anybolt_do _anybolt_send "{\"command\":\"$1\",\"msg\":$_anybolt_json$3}"
  else
    printf '%s\n' "$2" >&2 # nothing may come before the pid
  fi
}

# anybolt_metric NAME JSON
anybolt_metric() {
  local _params
  _anybolt_need_start
  _anybolt_encode json "${2-}" "the metric $1" || return 1
  _params=$_anybolt_json
  _anybolt_quote_message "$1"
  _anybolt_do _anybolt_send "{\"command\":\"metrics\",\"name\":$_anybolt_json,\"params\":$_params}"
}
