"""Declaring a case."""

from collections.abc import Callable
from dataclasses import dataclass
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
