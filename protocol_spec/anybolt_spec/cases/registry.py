"""Declaring a case."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from anybolt_spec.roles import BoltHost, Role, SpoutHost

AnyRole = TypeVar("AnyRole", bound=Role)
Declare = Callable[[Callable[[AnyRole], None]], Callable[[AnyRole], None]]

CASE_SET = 2


@dataclass(frozen=True, slots=True)
class Case:
    """`needs` are traits that the client must have. With `offer` among them, an offer is made.

    A `gate` is so basic that nothing after it can be judged, for its role, unless it passes.
    `since` is the first case set that has the case. Gates run with every set, so add none.
    """

    name: str
    rule: str
    title: str
    role: str
    needs: frozenset[str]
    run: Callable[[Any], None]
    gate: bool = False
    since: int = 1


CASES: dict[str, Case] = {}
# What an existing component gets in place of a case that needs the test program.
OUTSIDE: dict[str, Case] = {}


def outside(name: str, needs: str = "", title: str = "") -> Declare[Any]:
    """Register the part of a case that can be seen without the test program."""

    def register(run: Callable[[Any], None]) -> Callable[[Any], None]:
        case = CASES[name]
        assert "program" in case.needs and name not in OUTSIDE, name
        traits = frozenset([case.role, *needs.split()])
        changes: dict[str, Any] = {"title": title or case.title, "gate": False, "since": 2}
        OUTSIDE[name] = replace(case, needs=traits, run=run, **changes)
        return run

    return register


class _Declarer(Generic[AnyRole]):
    """Makes decorators that register a case. For two roles, it is NAME-bolt and NAME-spout."""

    def __init__(self, *roles: str) -> None:
        self._roles = roles

    def __call__(
        self, name: str, rule: str, title: str, needs: str = "", **more: Any
    ) -> Declare[AnyRole]:
        def register(run: Callable[[AnyRole], None]) -> Callable[[AnyRole], None]:
            for role in self._roles:
                full_name = f"{name}-{role}" if len(self._roles) > 1 else name
                assert full_name not in CASES, full_name
                traits = frozenset([role, *needs.split()])
                CASES[full_name] = Case(full_name, rule, title, role, traits, run, **more)
            return run

        return register


bolt_case = _Declarer[BoltHost]("bolt")
spout_case = _Declarer[SpoutHost]("spout")
both_cases = _Declarer[Role]("bolt", "spout")
