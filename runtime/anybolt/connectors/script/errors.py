"""How a script can go wrong. The type says how much is affected."""


class ScriptFailedError(Exception):
    """One run failed. Its output is dropped, and the lines that it was given may be tried again."""

    def __init__(self, reason: str, status: int | None = None, retry: bool = True) -> None:
        super().__init__(reason)
        self.status = status  # as a shell reports it, if the script ended by itself
        self.retry = retry

    @property
    def by_signal(self) -> bool:
        return self.status is not None and 128 < self.status < 193

    @property
    def cannot_run(self) -> bool:
        return self.status in (126, 127)


class ScriptLostError(Exception):
    """A script that kept state is gone. The component crashes, so that the host knows."""


class UnusableScriptError(Exception):
    """The script cannot work as it is set up, so the whole run ends."""
