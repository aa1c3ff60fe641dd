# shellcheck shell=bash
# Text to and from JSON strings. All work is on bytes, in the C locale.

declare -gA _anybolt_utf8=() # the hex digits of a \u escape, or of a pair, to \x escapes

# Appends $1 to the caller's array _chunks in pieces of at most $2 bytes. Substitution takes time
# in proportion to length times matches, and so does slicing from the left: hence the halving.
_anybolt_cut() {
  local _half=$((${#1} / 2))
  if ((${#1} <= $2)); then
    _chunks+=("$1")
  else
    _anybolt_cut "${1::_half}" "$2"
    _anybolt_cut "${1:_half}" "$2"
  fi
}

_anybolt_is_utf8() {
  [[ $1 == *[![:ascii:]]* ]] || return 0
  local _more=$'[\x80-\xbf]' _other=$'[!\x80-\xbf]'
  # Searching for each way to be wrong is linear, which a regular expression with groups is not.
  # shellcheck disable=SC2254 # the variables are patterns
  case " $1 " in
    *[$'\xc0\xc1\xf5'-$'\xff']* | *[[:ascii:]]$_more*) return 1 ;;
    *[$'\xc2'-$'\xf4']$_other* | *[$'\xe0'-$'\xf4']$_more$_other*) return 1 ;;
    *[$'\xf0'-$'\xf4']$_more$_more$_other* | *$_more$_more$_more$_more*) return 1 ;;
    *[$'\xc2'-$'\xdf']$_more$_more* | *[$'\xe0'-$'\xef']$_more$_more$_more*) return 1 ;;
    *$'\xe0'[$'\x80'-$'\x9f']* | *$'\xf0'[$'\x80'-$'\x8f']*) return 1 ;; # overlong
    *$'\xed'[$'\xa0'-$'\xbf']* | *$'\xf4'[$'\x90'-$'\xbf']*) return 1 ;; # not a character
  esac
}

# Sets _anybolt_json to the text $1 as a JSON string. Fails unless the text is UTF-8.
_anybolt_quote() {
  if [[ $1 == *[![:ascii:]]* || $1 == *[\"\\[:cntrl:]]* ]]; then
    _anybolt_escape "$1"
  else
    _anybolt_json=\"$1\"
  fi
}

_anybolt_escape() {
  local LC_ALL=C IFS='' _chunks=() _parts=() _chunk _control _escape
  _anybolt_is_utf8 "$1" || return 1
  _anybolt_cut "$1" 2048
  for _chunk in "${_chunks[@]}"; do
    _chunk=${_chunk//\\/\\\\}
    _chunk=${_chunk//\"/\\\"}
    _chunk=${_chunk//$'\n'/\\n}
    while [[ $_chunk == *[[:cntrl:]]* ]]; do
      _control=${_chunk%%[[:cntrl:]]*}
      _control=${_chunk:${#_control}:1}
      printf -v _escape '\\u%04x' "'$_control"
      _chunk=${_chunk//"$_control"/"$_escape"}
    done
    _parts+=("$_chunk")
  done
  _anybolt_json=\"${_parts[*]}\"
}

# Like _anybolt_quote, for logs and reasons, which must get through whatever they hold.
_anybolt_quote_message() {
  local LC_ALL=C _chunks=() _text
  _text=${1::4 << 20}
  _anybolt_quote "$_text" && return 0
  _anybolt_cut "$_text" 2048
  printf -v _text %s "${_chunks[@]//[![:ascii:]]/?}"
  _anybolt_quote "$_text"
}

# Sets _anybolt_text to a JSON string's text, or to the JSON itself for any other value. A NUL or a
# lone surrogate becomes U+FFFD, and makes this fail with _anybolt_problem set.
_anybolt_unquote() {
  case $1 in
    \"*\\*) _anybolt_unescape "$1" ;;
    \"*) _anybolt_text=${1:1:-1} ;;
    *) _anybolt_text=$1 ;;
  esac
}

_anybolt_unescape() {
  local LC_ALL=C
  _anybolt_text=${1:1:-1} _anybolt_problem=''
  if [[ $1 == *\\[u/]* ]]; then
    _anybolt_respell_escapes
  fi
  _anybolt_text=${_anybolt_text@E}
  [[ ! $_anybolt_problem ]]
}

# Rewrites the escapes in _anybolt_text that bash reads otherwise than JSON: it keeps \/, and its
# \u depends on the locale and knows no surrogates.
_anybolt_respell_escapes() {
  local - IFS='' _chunks=() _parts=() _pieces _piece _carry='' _high='' _hex
  set -f
  _anybolt_cut "$_anybolt_text" 2048
  for _piece in "${_chunks[@]}"; do
    _piece=$_carry$_piece _carry=''
    _piece=${_piece//\\\\/\\x5c}
    if [[ $_piece == *\\ ]]; then
      _piece=${_piece::-1} _carry=\\
    fi
    _piece=${_piece//\\\//\/}
    _parts+=("${_piece//\\u/$'\x1f'}")
  done
  _anybolt_text="${_parts[*]}" IFS=$'\x1f'
  # shellcheck disable=SC2206 # splitting is the point
  _pieces=($_anybolt_text)
  _parts=("${_pieces[0]}")
  for _piece in "${_pieces[@]:1}"; do
    if [[ $_piece == [dD][89abAB]?? && ! $_high ]]; then
      _high=$_piece
      continue
    fi
    _hex=$_high${_piece::4} _high=''
    [[ ${_anybolt_utf8[$_hex]-} ]] || _anybolt_learn_character "$_hex"
    _parts+=("${_anybolt_utf8[$_hex]-\\xef\\xbf\\xbd}${_piece:4}")
  done
  if [[ $_high ]]; then
    _anybolt_learn_character "$_high"
    _parts+=('\xef\xbf\xbd')
  fi
  printf -v _anybolt_text %s "${_parts[@]}"
}

_anybolt_learn_character() {
  local _code=$((16#$1)) _bytes
  if [[ $1 == ????[dD][c-fC-F]?? ]]; then
    _code=$((0x10000 + (_code >> 16 & 0x3ff) * 0x400 + (_code & 0x3ff)))
    _bytes=($((0xf0 | _code >> 18)) $((0x80 | _code >> 12 & 63)) $((0x80 | _code >> 6 & 63)))
  elif [[ $1 == [dD][89a-fA-F]* ]]; then
    _anybolt_problem='a lone surrogate, which UTF-8 cannot hold'
    return 0
  elif ((_code == 0)); then
    _anybolt_problem='a NUL, which bash cannot hold'
    return 0
  elif ((_code >= 0x800)); then
    _bytes=($((0xe0 | _code >> 12)) $((0x80 | _code >> 6 & 63)))
  else
    _bytes=($((0xc0 | _code >> 6)))
  fi
  if ((_code < 0x80)); then
    printf -v _bytes '\\x%02x' "$_code"
  else
    printf -v _bytes '\\x%02x' "${_bytes[@]}" $((0x80 | _code & 63))
  fi
  _anybolt_utf8[$1]=${_bytes[0]}
}
