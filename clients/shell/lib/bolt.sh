# shellcheck shell=bash disable=SC2154,SC2034 # the library's files share globals
# A bolt's loop, and its input.

ANYBOLT_INPUT_ID=''
_anybolt_raw='' _anybolt_source=.
declare -ga _anybolt_values=() # the input's, as JSON

# What lies between a tuple's id and its values is the same for all from one task and stream. It is
# parsed once, and kept by its number in these arrays.
declare -gA _anybolt_headers=()
declare -ga _anybolt_comps=() _anybolt_streams=() _anybolt_tasks=() _anybolt_sources=()

# anybolt_run_bolt [--manual-ack] [--raw]
anybolt_run_bolt() {
  _anybolt_manual=''
  while (($#)); do
    case $1 in
      --manual-ack) _anybolt_manual=1 ;;
      --raw) _anybolt_raw=1 ;;
      *) _anybolt_die 78 "anybolt_run_bolt takes --manual-ack and --raw, not '$1'" ;;
    esac
    shift
  done
  _anybolt_start bolt process process_tick flush finish_request abort_request
  while :; do
    _anybolt_receive_tuple
    if [[ $ANYBOLT_INPUT_STREAM == __* ]]; then
      _anybolt_handle_system_tuple
    else
      _anybolt_handle_input process "$_anybolt_manual"
    fi
  done
}

# Calls the handler $1 for a tuple that must be settled: by the handler itself, if $2 is set.
_anybolt_handle_input() {
  ANYBOLT_INPUT_ID=$_anybolt_id
  _anybolt_held[.$_anybolt_id]=1
  [[ $2 ]] || _anybolt_acks=("$_anybolt_id")
  if [[ $_anybolt_not_text && ${_anybolt_handlers[$1]} != : ]]; then
    _anybolt_failure=$_anybolt_not_text
    _anybolt_conclude
  else
    _anybolt_call "${_anybolt_handlers[$1]}" "${_anybolt_arguments[@]}"
  fi
  ANYBOLT_INPUT_ID=''
}

_anybolt_handle_system_tuple() {
  case $ANYBOLT_INPUT_STREAM in
    __heartbeat)
      _anybolt_catch_up
      _anybolt_send '{"command":"sync"}'
      ;;
    __tick)
      _anybolt_call "${_anybolt_handlers[process_tick]}" "${_anybolt_arguments[@]}"
      _anybolt_send "{\"command\":\"ack\",\"id\":\"$_anybolt_id\"}" # Storm keeps a tick until then
      ;;
    __flush) _anybolt_call "${_anybolt_handlers[flush]}" ;;
    __cleanup) _anybolt_call_or_exit cleanup ;;
    __finish) _anybolt_handle_input finish_request '' ;;
    __abort) _anybolt_handle_input abort_request '' ;;
  esac
}

# Sets the ANYBOLT_INPUT_ variables but for the id, and _anybolt_id, _anybolt_values and
# _anybolt_arguments. If a value cannot be an argument, _anybolt_not_text says why.
_anybolt_receive_tuple() {
  local LC_ALL=C _header='' _rest _number
  _anybolt_receive 50 # the shortest that a tuple's message can be
  if [[ $_anybolt_message == '{"id":"'* ]]; then
    _rest=${_anybolt_message:7:400}
    _anybolt_id=${_rest%%\"*}
    _rest=${_rest:${#_anybolt_id}}
    _header=${_rest%%,\"tuple\":\[*}
    [[ $_header != "$_rest" && $_anybolt_id != *\\* ]] || _header=''
  fi
  _number=${_anybolt_headers[.$_header]-} _anybolt_not_text=''
  if [[ $_number ]]; then
    ANYBOLT_INPUT_COMPONENT=${_anybolt_comps[_number]} ANYBOLT_INPUT_TASK=${_anybolt_tasks[_number]}
    ANYBOLT_INPUT_STREAM=${_anybolt_streams[_number]} _anybolt_source=${_anybolt_sources[_number]}
    _rest=${_anybolt_message:7+${#_anybolt_id}+${#_header}+10}
    if [[ ! $_anybolt_raw && $_rest == \"*\"\]\} && ${_rest:1:-3} != *[\"\\]* ]]; then
      _anybolt_values=("${_rest::-2}") _anybolt_arguments=("${_rest:1:-3}") # one plain text
      return 0
    fi
  fi
  if [[ ! $_number ]] || ! _anybolt_split_values "$_rest"; then
    _anybolt_parse_tuple "$_header"
  fi
  _anybolt_make_arguments
}

_anybolt_make_arguments() {
  local _value
  _anybolt_values=("${_anybolt_items[@]}") _anybolt_arguments=()
  if [[ $_anybolt_raw ]]; then
    _anybolt_arguments=("${_anybolt_values[@]}")
    return 0
  fi
  for _value in "${_anybolt_values[@]}"; do
    _anybolt_unquote "$_value" || _anybolt_not_text="value $((${#_anybolt_arguments[@]} + 1)) \
of the input cannot be read as text: it has $_anybolt_problem"
    _anybolt_arguments+=("$_anybolt_text")
  done
}

# Sets _anybolt_items from what follows `"tuple":[`. Fails if the message has more keys after that.
_anybolt_split_values() {
  local _rest=,$1 _item
  _anybolt_items=()
  # Short, flat values need no tokens.
  while ((${#_rest} < 2048)); do
    case $_rest in
      ']}' | ',]}') return 0 ;;
      ,\"*)
        _rest=${_rest:2}
        _item=${_rest%%\"*}
        [[ $_item != *\\ ]] || break
        _anybolt_items+=("\"$_item\"") _rest=${_rest:${#_item}+1}
        ;;
      ,[-0-9tfn]*)
        _rest=${_rest:1}
        _item=${_rest%%[], ]*}
        _anybolt_items+=("$_item") _rest=${_rest:${#_item}}
        ;;
      *) break ;;
    esac
  done
  _anybolt_split "[${1::-1}"
}

# Parses a tuple in any layout, and learns its header $1, if it has one.
_anybolt_parse_tuple() {
  local -A _fields
  local _plain
  _anybolt_members _fields "$_anybolt_message" && [[ ${_fields[.id]-} == \"* ]] ||
    _anybolt_unreadable
  _anybolt_id=${_fields[.id]:1:-1} ANYBOLT_INPUT_TASK=${_fields[.task]-}
  _anybolt_unquote "${_fields[.comp]-}" || :
  ANYBOLT_INPUT_COMPONENT=$_anybolt_text
  _anybolt_unquote "${_fields[.stream]-}" || :
  ANYBOLT_INPUT_STREAM=$_anybolt_text
  _anybolt_name_source "$ANYBOLT_INPUT_COMPONENT" "$ANYBOLT_INPUT_STREAM"
  printf -v _plain '","comp":%s,"stream":%s,"task":%s' \
    "${_fields[.comp]-}" "${_fields[.stream]-}" "$ANYBOLT_INPUT_TASK"
  if [[ $1 == "$_plain" && ! ${_anybolt_headers[.$1]-} ]]; then
    _anybolt_headers[.$1]=${#_anybolt_comps[@]}
    _anybolt_comps+=("$ANYBOLT_INPUT_COMPONENT") _anybolt_streams+=("$ANYBOLT_INPUT_STREAM")
    _anybolt_tasks+=("$ANYBOLT_INPUT_TASK") _anybolt_sources+=("$_anybolt_source")
  fi
  _anybolt_split "${_fields[.tuple]-}" || _anybolt_unreadable
}

# Sets _anybolt_json to the input's field of the name $1, or else at the position $1.
_anybolt_find_field() {
  local _position=${_anybolt_positions[$_anybolt_source$1]-$1}
  if [[ $_position == [123456789]* && $_position != *[!0123456789]* && ${#_position} -lt 9 ]] &&
    ((_position <= ${#_anybolt_values[@]})); then
    _anybolt_json=${_anybolt_values[_position - 1]}
  else
    _anybolt_refuse "the input has no field '$1'"
  fi
}

# anybolt_get VARIABLE FIELD
anybolt_get() {
  _anybolt_find_field "$2" && _anybolt_assign_text "$1" "the field '$2'" "$_anybolt_json"
}

# anybolt_get_json VARIABLE FIELD
anybolt_get_json() {
  _anybolt_find_field "$2" && printf -v "$1" %s "$_anybolt_json"
}
