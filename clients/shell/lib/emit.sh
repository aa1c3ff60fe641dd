# shellcheck shell=bash disable=SC2154,SC2034 # the library's files share globals
# Emitting. A value is never where an option could be, so no text can be taken for one.

# Sets _anybolt_json to $2 as the type $1, or fails the call, naming the value as $3.
_anybolt_encode() {
  case $1 in
    text)
      _anybolt_quote "$2" && return 0
      _anybolt_problem='is not valid UTF-8'
      ;;
    number)
      _anybolt_is_number "$2" && _anybolt_json=$2 && return 0
      _anybolt_problem="is not a JSON number: ${2::60}"
      ;;
    json)
      # Most state is a count or a position, which needs no tokens.
      [[ $2 == [123456789]* && ${#2} -lt 19 && $2 != *[!0123456789]* ]] &&
        _anybolt_json=$2 && return 0
      _anybolt_check_json "$2" && return 0
      ;;
  esac
  _anybolt_refuse "$3 $_anybolt_problem"
}

# anybolt_emit TEXT...
anybolt_emit() {
  # The commonest emit of all, with nothing to escape and nothing that could go wrong.
  if [[ $* != *[![:ascii:]]* && $* != *[\"\\[:cntrl:]]* && $ANYBOLT_INPUT_ID ]] &&
    (($# && $# == ${_anybolt_stream_width[.default]-0} && BASHPID == _anybolt_pid)); then
    _anybolt_collect
    printf -v _anybolt_json '"%s",' "$@"
    if ((${#_anybolt_json} + 512 < _anybolt_max_bytes)); then
      printf '{"command":"emit","tuple":[%s],"anchors":["%s"],"need_task_ids":false}\nend\n' \
        "${_anybolt_json::-1}" "$ANYBOLT_INPUT_ID" >&"$_anybolt_out" || exit 1
      return 0
    fi
  fi
  _anybolt_emit_texts "$@"
}

_anybolt_emit_texts() {
  local _value _tuple='' _count=0
  for _value; do
    _count=$((_count + 1))
    _anybolt_quote "$_value" || _anybolt_encode text "$_value" "value $_count of an emit" ||
      return 1
    _tuple+=${_tuple:+,}$_anybolt_json
  done
  _anybolt_emit default "$#" "$_tuple" ',"need_task_ids":false' \
    ${ANYBOLT_INPUT_ID:+"$ANYBOLT_INPUT_ID"}
}

# anybolt_emit_with OPTION... [-- TEXT...]
anybolt_emit_with() {
  local _stream=default _task='' _id=() _reject=() _wait=false _anchored='' _anybolt_anchors=()
  local _types=() _values=() _tuple=() _keys=''
  _anybolt_need_start
  _anybolt_read_emit_options "$@" && _anybolt_encode_emit || return 1
  if [[ ! $_anchored && $ANYBOLT_INPUT_ID ]]; then
    _anybolt_anchors=("$ANYBOLT_INPUT_ID")
  fi
  if [[ $_task ]]; then
    _keys+=",\"task\":$_task,\"need_task_ids\":false"
  elif [[ $_wait == true && $BASHPID != "$_anybolt_pid" ]]; then
    _anybolt_refuse 'a subshell cannot wait for task ids' || return 1
  else
    _keys+=",\"need_task_ids\":$_wait"
  fi
  if ((${#_reject[@]})) && [[ ! $_anybolt_accepted ]]; then
    _anybolt_do _anybolt_reject_locally "${_id[0]}" "${_reject[0]}"
    return 0
  fi
  local IFS=, _count=${#_tuple[@]}
  ((${#_reject[@]} == 0)) || _count=any
  _anybolt_emit "$_stream" "$_count" "${_tuple[*]}" "$_keys" "${_anybolt_anchors[@]}" || return 1
  if [[ $_wait == true && $_task ]]; then
    ANYBOLT_TASK_IDS=("$_task")
  elif [[ $_wait == true ]]; then
    _anybolt_send_waiting
    _anybolt_await_task_ids
  fi
}

# Fills the locals of anybolt_emit_with. Nothing is encoded yet, so that a bad value fails the
# anchors even if they are named after it.
_anybolt_read_emit_options() {
  local _value
  while (($#)); do
    case $_anybolt_role/$1/$(($# > 1)) in
      */--/?)
        for _value in "${@:2}"; do
          _types+=(text) _values+=("$_value")
        done
        return 0
        ;;
      */--task-ids/?) _wait=true && shift && continue ;;
      bolt/--unanchored/?) _anchored=1 && shift && continue ;;
      bolt/--all-fields/?) _types+=(all-fields) _values+=('') && shift && continue ;;
      */--text/1 | */--number/1 | */--json/1 | bolt/--field/1) _types+=("${1:2}") _values+=("$2") ;;
      */--stream/1) _stream=$2 ;;
      */--task/1) _task=${2:-none} ;;
      bolt/--anchor/1) _anchored=1 _anybolt_anchors+=("$2") ;;
      bolt/--anchors/1) _anchored=1 && _anybolt_add_anchors "$2" ;;
      spout/--id/1) _id=(text "$2") ;;
      spout/--id-json/1) _id=(json "$2") ;;
      spout/--reject/1) _reject=("$2") ;;
      *)
        _anybolt_refuse "'${1::60}' lacks its argument, or is no emit option in a $_anybolt_role"
        return 1
        ;;
    esac
    shift 2
  done
}

_anybolt_add_anchors() {
  local -n _ids=$1
  _anybolt_anchors+=("${_ids[@]}")
}

_anybolt_encode_emit() {
  local _index _place
  for _index in "${!_types[@]}"; do
    _place=$((${#_tuple[@]} + 1))
    case ${_types[_index]} in
      all-fields) _tuple+=("${_anybolt_values[@]}") && continue ;;
      field) _anybolt_find_field "${_values[_index]}" ;;
      *) _anybolt_encode "${_types[_index]}" "${_values[_index]}" "value $_place of an emit" ;;
    esac || return 1
    _tuple+=("$_anybolt_json")
  done
  if [[ $_task && ($_task == 0* || $_task == *[!0123456789]*) ]]; then
    _anybolt_refuse "--task needs a task id, not '${_task::60}'" || return 1
  fi
  if ((${#_id[@]})); then
    _anybolt_encode "${_id[@]}" "an emit's id" || return 1
    _id=("$_anybolt_json")
    [[ $_anybolt_json == null ]] || _keys+=",\"id\":$_anybolt_json"
  fi
  if ((${#_reject[@]})); then
    [[ $_keys ]] || _anybolt_refuse '--reject needs an id' || return 1
    _anybolt_quote_message "${_reject[0]}"
    _keys+=",\"reject\":$_anybolt_json" _wait=false
  fi
}

# Takes the stream, the count and the JSON of the values, further keys, and then the anchors.
_anybolt_emit() {
  local _width=${_anybolt_stream_width[.$1]-} _message _anchors
  if [[ ! $_width ]]; then
    _anybolt_refuse "the stream '$1' is not declared: give it fields in the topology" || return 1
  elif [[ $2 != "$_width" && $2 != any ]]; then
    _anybolt_refuse "an emit has $2 values, but the stream '$1' has $_width fields" || return 1
  fi
  _message="{\"command\":\"emit\",\"tuple\":[$3],\"stream\":${_anybolt_stream_json[.$1]}$4"
  if (($# > 4)); then
    printf -v _anchors '"%s",' "${@:5}"
    _message+=",\"anchors\":[${_anchors::-1}]"
  fi
  _anybolt_fits "$_message" ||
    _anybolt_refuse "an emit is longer than the limit of $_anybolt_max_bytes bytes" || return 1
  _anybolt_sent=1 # a subshell cannot see the result, so it assumes success
  _anybolt_do _anybolt_send_anchored "$_message}" "$ANYBOLT_INPUT_ID" "${@:5}"
  [[ $_anybolt_sent ]]
}

# Takes an emit, the input that caused it or nothing, and then the anchors.
_anybolt_send_anchored() {
  local _anchor
  _anybolt_sent=1
  for _anchor in "${@:3}"; do
    if [[ ! ${_anybolt_held[.$_anchor]-} ]]; then
      _anybolt_note_failure "the anchor '$_anchor' is settled or unknown" "${@:3}"
      _anybolt_sent=''
      return 0
    fi
  done
  if [[ $_anybolt_steps ]]; then
    _anybolt_anchored_to+=("${@:3}")
    _anybolt_send_in_step "$1" "$2" $(($# - 2))
  else
    _anybolt_send "$1"
  fi
}
