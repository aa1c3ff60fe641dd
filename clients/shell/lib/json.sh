# shellcheck shell=bash disable=SC2154 # the library's files share globals
# The structure of JSON. Values stay as their JSON text, so no number is ever rounded. Long input
# is taken apart by word splitting, the only linear-time scanner that bash has. Regular
# expressions would overwrite a handler's BASH_REMATCH.

_anybolt_max_depth=200

# Fills the caller's array _tokens with the strings, words and punctuation of $1. Fails if a string
# never ends. The caller sets the C locale.
_anybolt_tokenize() {
  local - IFS=\" _source="$1 " _pieces _piece _string=() _chunks _mark
  set -f
  # shellcheck disable=SC2206 # splitting is the point
  _pieces=($_source)
  IFS=$' \t\r\n'
  for _piece in "${_pieces[@]}"; do
    if ((${#_string[@]})); then
      _string+=("$_piece\"")
      [[ $_piece == *\\ ]] && _anybolt_ends_in_escape "$_piece" && continue
      printf -v _piece %s "${_string[@]}"
      _tokens+=("$_piece") _string=()
      continue
    fi
    _string=(\")
    if [[ $_piece == [,:] ]]; then
      _tokens+=("$_piece")
      continue
    fi
    _chunks=()
    _anybolt_cut "$_piece" 2048
    for _mark in '[' ']' '{' '}' ',' ':'; do
      _chunks=("${_chunks[@]//"$_mark"/ $_mark }")
    done
    printf -v _piece %s "${_chunks[@]}"
    # shellcheck disable=SC2206 # splitting is the point
    _tokens+=($_piece)
  done
  ((${#_string[@]} == 1))
}

# Whether $1 ends in an odd number of backslashes. Halving finds the length of the run.
_anybolt_ends_in_escape() {
  [[ $1 == *\\\\ ]] || return 0
  local _text=x$1 _half
  while ((_half = ${#_text} >> 1 & ~1)); do
    if [[ ${_text: -_half} == *[!\\]* ]]; then
      _text=${_text: -_half}
    else
      _text=${_text::-_half}
    fi
  done
  [[ $_text == *[!\\]\\ ]]
}

# Sets _anybolt_items to the JSON of an array's items, or of an object's keys and values in turn.
# The host's JSON is trusted: this fails only if $1 is not one whole array or object.
_anybolt_split() {
  local LC_ALL=C IFS='' _tokens=() _token _item=() _depth=0 _closed=''
  _anybolt_items=()
  _anybolt_tokenize "$1" && [[ ${_tokens[0]-} == [\[\{] ]] || return 1
  for _token in "${_tokens[@]}"; do
    [[ ! $_closed ]] || return 1
    case $_token in
      [\[\{]) ((_depth++)) || continue ;;
      [\]\}]) ((--_depth)) || _closed=1 ;;
    esac
    if [[ $_closed || ($_depth == 1 && $_token == [,:]) ]]; then
      ((${#_item[@]} == 0)) || _anybolt_items+=("${_item[*]}")
      _item=()
    else
      _item+=("$_token")
    fi
  done
  [[ $_closed ]]
}

# Fills the associative array named $1 from the JSON object $2. Its keys get a leading dot, because
# bash refuses an empty key and gives "@" a meaning.
_anybolt_members() {
  local -n _members=$1
  local _item _key=''
  _members=()
  _anybolt_split "$2" || return 1
  for _item in "${_anybolt_items[@]}"; do
    if [[ $_key ]]; then
      _members["$_key"]=$_item _key=''
    else
      _anybolt_unquote "$_item" || :
      _key=.$_anybolt_text
    fi
  done
}

# Sets _anybolt_json to a user's JSON $1 on one line. Fails with _anybolt_problem set.
_anybolt_check_json() {
  local LC_ALL=C IFS='' _tokens=() _status=0 _nocasematch=''
  if shopt -q nocasematch; then # it would let NULL and \N through
    _nocasematch=1
    shopt -u nocasematch
  fi
  _anybolt_problem="is not one JSON value: ${1::60}"
  if ! _anybolt_is_utf8 "$1"; then
    _anybolt_problem='is not valid UTF-8' _status=1
  elif _anybolt_tokenize "$1" && _anybolt_check_tokens; then
    _anybolt_json="${_tokens[*]}"
  else
    _status=1
  fi
  [[ ! $_nocasematch ]] || shopt -s nocasematch
  return "$_status"
}

_anybolt_check_tokens() {
  local _token _wanted=value _open='' # the brackets that are open, innermost first
  for _token in "${_tokens[@]}"; do
    case $_wanted/${_open::1}/$_token in
      value*/?/[\[\{] | value//[\[\{])
        _open=$_token$_open _wanted=value-or-end
        [[ $_token == '[' ]] || _wanted=key-or-end
        if ((${#_open} > _anybolt_max_depth)); then
          _anybolt_problem="nests more than $_anybolt_max_depth levels deep"
          return 1
        fi
        ;;
      value-or-end/\[/\] | comma/\[/\] | key-or-end/\{/\} | comma/\{/\})
        _open=${_open:1} _wanted=comma
        ;;
      comma/\[/,) _wanted=value ;;
      comma/\{/,) _wanted=key ;;
      colon/\{/:) _wanted=value ;;
      key*)
        [[ $_token == \"* ]] && _anybolt_is_scalar "$_token" || return 1
        _wanted='colon'
        ;;
      value*)
        _anybolt_is_scalar "$_token" || return 1
        _wanted=comma
        ;;
      *) return 1 ;;
    esac
  done
  [[ $_wanted == comma && ! $_open ]]
}

_anybolt_is_scalar() {
  case $1 in
    \"*[$'\x01'-$'\x1f']*) return 1 ;;
    \"*\\*) _anybolt_has_good_escapes "$1" ;;
    \"* | true | false | null) return 0 ;;
    *) _anybolt_is_number "$1" ;;
  esac
}

_anybolt_is_number() {
  [[ $1 == [123456789]* && $1 != *[!0123456789]* ]] && return 0
  [[ $1 != *[!-+.eE0123456789]* ]] || return 1 # the pattern below is slow to refuse long text
  local LC_ALL=C
  [[ $1 == ?(-)@(0|[1-9]*([0-9]))?(.+([0-9]))?([eE]?([-+])+([0-9])) ]]
}

_anybolt_has_good_escapes() {
  # shellcheck disable=SC2141 # it does split at backslashes
  local - IFS=\\ _piece _plain=1 _x='[[:xdigit:]]'
  set -f
  for _piece in $1; do
    if [[ $_plain ]]; then
      _plain=''
    elif [[ ! $_piece ]]; then
      _plain=1 # this follows an escaped backslash
    elif [[ $_piece != [\"/bfnrt]* && $_piece != u$_x$_x$_x$_x* ]]; then
      return 1
    fi
  done
}
