# shellcheck shell=bash source-path=SCRIPTDIR
# anybolt's client for bash: source this first, define handlers, and end with anybolt_run_bolt or
# anybolt_run_spout. It needs the folder `lib` beside it. See docs/shell-client.md.
#
# Handlers share one namespace with the library, so all of its own names, locals too, start with
# an underscore. Results come back in globals, because capturing output costs a subshell.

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

# shellcheck source=lib/text.sh
source "$_anybolt_lib/text.sh"
# shellcheck source=lib/json.sh
source "$_anybolt_lib/json.sh"
# shellcheck source=lib/wire.sh
source "$_anybolt_lib/wire.sh"
# shellcheck source=lib/calls.sh
source "$_anybolt_lib/calls.sh"
# shellcheck source=lib/emit.sh
source "$_anybolt_lib/emit.sh"
# shellcheck source=lib/state.sh
source "$_anybolt_lib/state.sh"
# shellcheck source=lib/verdicts.sh
source "$_anybolt_lib/verdicts.sh"
# shellcheck source=lib/bolt.sh
source "$_anybolt_lib/bolt.sh"
# shellcheck source=lib/spout.sh
source "$_anybolt_lib/spout.sh"

_anybolt_take_streams
_anybolt_open_journal
