"""Declaring a case."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from anybolt_spec.roles import BoltHost, Role, SpoutHost

AnyRole = TypeVar("AnyRole", bound=Role)
Declare = Callable[[Callable[[AnyRole], None]], Callable[[AnyRole], None]]

CASE_SET = 1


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


def _declare(role: str, name: str, rule: str, title: str, needs: str, **more: Any) -> Declare[Any]:
    def register(run: Callable[[Any], None]) -> Callable[[Any], None]:
        assert name not in CASES, name
        CASES[name] = Case(name, rule, title, role, frozenset([role, *needs.split()]), run, **more)
        return run

    return register


def bolt_case(name: str, rule: str, title: str, needs: str = "", **more: Any) -> Declare[BoltHost]:
    return _declare("bolt", name, rule, title, needs, **more)


def spout_case(
    name: str, rule: str, title: str, needs: str = "", **more: Any
) -> Declare[SpoutHost]:
    return _declare("spout", name, rule, title, needs, **more)


def both_cases(name: str, rule: str, title: str, needs: str = "", **more: Any) -> Declare[Role]:
    """Declare NAME-bolt and NAME-spout."""

    def register(run: Callable[[Role], None]) -> Callable[[Role], None]:
        for role in ("bolt", "spout"):
            _declare(role, f"{name}-{role}", rule, title, needs, **more)(run)
        return run

    return register
