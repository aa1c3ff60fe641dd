"""Recognises a script that can never work. Once it has, its failures are the host's. No I/O."""

from collections.abc import Callable

from anybolt.connectors.script.errors import ScriptFailedError, UnusableScriptError

_TRIAL = 3  # failures before the script is tried with empty input
_HOPELESS = 50  # different inputs that fail before any succeeds
_HOPELESS_AT_END = 3


class FailureWatch:
    def __init__(self, try_without_input: Callable[[], ScriptFailedError | None]) -> None:
        self._try_without_input = try_without_input
        self._has_worked = False
        self._failures = 0
        self._inputs: set[int] = set()
        self._last = ""

    def succeeded(self) -> None:
        self._has_worked = True

    def failed(self, input_hash: int, error: ScriptFailedError) -> None:
        """One input failed alone. Raises UnusableScriptError if no other would fare better."""
        if self._has_worked:
            return
        self._failures += 1
        self._last = str(error)
        if error.cannot_run:
            raise UnusableScriptError(self._last)
        self._inputs.add(input_hash)
        self._give_up_at(_HOPELESS)
        by_itself = error.retry and not error.by_signal
        if self._failures == _TRIAL and by_itself and str(self._try_without_input()) == self._last:
            raise UnusableScriptError(f"whatever its input is, even none, {error}")

    def finish(self) -> None:
        self._give_up_at(_HOPELESS_AT_END)

    def _give_up_at(self, count: int) -> None:
        if not self._has_worked and len(self._inputs) >= count:
            raise UnusableScriptError(
                f"the script failed for all {len(self._inputs)} inputs that it was given. "
                f"The last time, {self._last}"
            )
