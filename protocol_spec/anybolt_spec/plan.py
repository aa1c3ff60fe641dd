"""Choosing what to run, and the known-failures file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from anybolt_spec.cases import CASE_SET, CASES, OUTSIDE, SECTIONS, Case
from anybolt_spec.errors import UsageError
from anybolt_spec.rules import RULES
from anybolt_spec.subject import Subject, Variant, read_text

Job = tuple[Case, Variant]

_IN_WORDS = {"binary": "`msgpack` or `batch`", "classic": "`json` or `msgpack`"}


@dataclass(frozen=True, slots=True)
class Selection:
    """An empty list selects everything. `cases` holds names of cases, sections and rules."""

    cases: Sequence[str] = ()
    dialects: Sequence[str] = ()
    transports: Sequence[str] = ()
    profile: str = "anybolt"
    case_set: int = CASE_SET


def _names_of(case: Case) -> set[str]:
    return {case.name, case.name.partition("/")[0], case.rule}


def _suggestion(word: str, words: Sequence[str]) -> str:
    close = get_close_matches(word, words, 1)
    return f" Did you mean {close[0]}?" if close else ""


def is_storms(case: Case) -> bool:
    return RULES[case.rule].is_storms and not case.needs & {"offer", "batch", "zmq"}


def applicable(subject: Subject) -> list[Job]:
    cases = CASES | OUTSIDE if subject.component else CASES
    return [
        (case, variant)
        for variant in subject.variants()
        for case in cases.values()
        if case.needs <= subject.traits(variant)
    ]


def select(subject: Subject, selection: Selection) -> list[Job]:
    if not 1 <= selection.case_set <= CASE_SET:
        raise UsageError(f"there is no case set {selection.case_set}. The latest is {CASE_SET}")
    words = [*CASES, *SECTIONS, *RULES]
    for word in selection.cases:
        if word not in words:
            raise UsageError(f"no case, section or rule is named {word}.{_suggestion(word, words)}")

    def is_in_profile(case: Case, variant: Variant) -> bool:
        on_storm = is_storms(case) and variant.dialect != "batch" and variant.transport == "stdio"
        return on_storm or selection.profile != "storm"

    jobs = [
        (case, variant)
        for case, variant in applicable(subject)
        if case.since <= selection.case_set
        and is_in_profile(case, variant)
        and (not selection.cases or _names_of(case) & {*selection.cases})
        and variant.dialect in (selection.dialects or [variant.dialect])
        and variant.transport in (selection.transports or [variant.transport])
    ]
    chosen = {word for case, way in jobs for word in (*_names_of(case), way.dialect, way.transport)}
    asked = [*selection.cases, *selection.dialects, *selection.transports]
    idle = [word for word in asked if word not in chosen]
    if idle or not jobs:
        raise UsageError(
            f"nothing would run for {', '.join(idle) or 'this selection'}, given what the client "
            "declares and the other options"
        )
    return jobs


def untested(subject: Subject, judged: Iterable[Job]) -> dict[str, str]:
    """Each thing that the client claims and no case has tested, with the reason."""
    manifest = subject.manifest
    tested = {word for case, way in judged for word in (*case.needs, way.dialect, way.transport)}
    offered = {word for case, _ in applicable(subject) for word in case.needs}
    reasons: dict[str, str] = {}
    for claim in (*manifest.roles, *manifest.dialects, *manifest.transports, *manifest.features):
        if claim in tested:
            continue
        if claim in offered or claim not in manifest.features:
            reasons[claim] = "no case was selected, or none could run"
        else:
            lacking = [
                sorted(case.needs - subject.traits(variant))
                for case in CASES.values()
                for variant in subject.variants()
                if claim in case.needs
            ]
            words = [_IN_WORDS.get(word, f"`{word}`") for word in min(lacking, key=len)]
            reasons[claim] = f"the cases also need {' and '.join(words)}"
    return reasons


def read_known_failures(path: Path, subject: Subject) -> set[Job]:
    """Each line is a case's name, and then perhaps a dialect, a transport or both."""
    known: set[Job] = set()
    jobs = applicable(subject)
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        name, *ways = words
        matches = {
            (case, variant)
            for case, variant in jobs
            if case.name == name and {*ways} <= {variant.dialect, variant.transport}
        }
        if not matches:
            hint = "" if name in CASES else _suggestion(name, list(CASES))
            raise UsageError(f"{path}:{number}: this client has no case `{' '.join(words)}`.{hint}")
        known |= matches
    return known
