# shellcheck shell=bash
# anybolt's client for bash: source this first, define handlers, and end with anybolt_run_bolt or
# anybolt_run_spout. It needs the folder `lib` beside it. See docs/shell-client.md.
#
# Handlers share one namespace with the library, so all of its own names, locals too, start with
# an underscore. Results come back in globals, because capturing output costs a subshell. Bash copies
# a function's body at each call, so what most tuples don't need is in functions of its own.

# Any shell must be able to read this far.
case ${BASH_VERSION-0.} in
  [0-4].*)
    echo "anybolt.sh needs bash 5.0 or later, and this is ${BASH_VERSION:-not bash}." \
      "On macOS: brew install bash" >&2
    exit 78
    ;;
esac

if declare -F anybolt_run_bolt >/dev/null; then
  return 0
fi

case ${BASH_SOURCE[0]} in
  */*) _anybolt_lib=${BASH_SOURCE[0]%/*}/lib ;;
  *) _anybolt_lib=./lib ;;
esac

for _anybolt_part in text json wire calls emit state steps verdicts signals bolt spout; do
  # shellcheck source=/dev/null
  source "$_anybolt_lib/$_anybolt_part.sh"
done

_anybolt_take_streams
_anybolt_open_journal
