"""A topology's health: one verdict, and the reason for it."""

from msgspec import Struct

_FINE = ("healthy", "reloading", "rebalancing")
_LONGEST_GIST = 300


class Health(Struct, frozen=True):
    verdict: str
    reason: str

    @property
    def ok(self) -> bool:
        return self.verdict in _FINE

    def as_json(self) -> dict[str, bool | str]:
        return {"ok": self.ok, "verdict": self.verdict, "reason": self.reason}


# For a supervisor that cannot judge itself.
NOT_RUNNING = Health("not running", "this user is running no topology of this name")
SUSPENDED = Health("suspended", "it is stopped, as by Ctrl-Z. Resume it with `fg` or `bg`")
NO_ANSWER = Health("no answer", "its supervisor does not answer")


def gist(error: str) -> str:
    """One line of it. A traceback names its cause last."""
    first, *more = error.strip().splitlines() or [""]
    return (more[-1] if more and first.startswith("Traceback") else first)[:_LONGEST_GIST]
