"""Refusing hooks, settings and state that would have no effect, and give no sign of it."""

import re
from typing import Any

from anybolt_client.errors import abort_run

# The flags of a generator, a coroutine and an async generator. `inspect` is slow to import.
_RUNS_LATER = 0x20 | 0x80 | 0x200
# Users may have their own of these.
_NOT_HOOKS = {"emit_roots", "fail_reason", "state_directory", "under_storm", "when_saved"}
# These are there to be called or read, so a name like one of them is the user's own business.
_OFFERED = {
    *("call_later", "call_next", "declare_timing", "emit_columns", "emit_durably", "input_ended"),
    *("is_heartbeat", "is_tick", "late_is_read", "raise_exception", "report_metric"),
    *("report_times", "abort_run"),
}


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("anybolt_client.")


def _names_in(cls: type) -> list[str]:
    names = {name for base in filter(_is_ours, cls.__mro__) for name in vars(base)}
    return sorted(name for name in names - _NOT_HOOKS if name[0] != "_")


def check_plain(cls: type) -> None:
    """Refuse `async` and generator hooks: a call would not run them, yet would ack the input."""
    for name in _names_in(cls):
        code = getattr(getattr(cls, name), "__code__", None)
        if code and code.co_flags & _RUNS_LATER:
            abort_run(
                f"{cls.__name__}.{name} must be a plain method, with no `async` or `yield`. "
                "Call `self.emit` for each tuple, and `asyncio.run` for a coroutine."
            )


def check_state(component: Any) -> None:
    """With `state:`. A ported component may have another use for the name, but a dict is state."""
    if isinstance(getattr(component, "state", None), dict):
        abort_run(
            f"{type(component).__name__}.state is a dict of your own, which would not be saved. "
            "Use the `self.state` that is there from `initialize` on, or give yours another name"
        )


def check_spelling(component: object) -> None:
    """Refuse a hook or a setting that is spelled only as in the Node client."""
    cls = type(component)
    own = {*vars(component)}.union(*(vars(base) for base in cls.__mro__ if not _is_ours(base)))
    for name in _names_in(cls):
        wrong = re.sub("_(.)", lambda match: match[1].upper(), name)
        if wrong in own and name not in own and name not in _OFFERED:
            abort_run(f"{cls.__name__}.{wrong} would be ignored: name it {name}")
