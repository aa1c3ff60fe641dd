"""What a run found. This is also the shape of the JSON report."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from anybolt_spec.errors import UsageError
from anybolt_spec.subject import read_text
from anybolt_spec.transcript import Line

Status = Literal["pass", "warn", "fail", "not run"]


class Finding(Struct):
    """`rule` is the broken one. It may not be the case's own: some are checked in every case."""

    rule: str
    text: str
    expected: str
    came: str
    likely_cause: str


class Result(Struct):
    """With `follows`, it does not pass, and nor does that case, which it rests on.

    It then has no `finding`, since it would blame the wrong rule.
    """

    case: str
    rule: str
    title: str
    dialect: str
    transport: str
    status: Status
    seconds: float = 0.0
    finding: Finding | None = None
    why_not_run: str | None = None
    blocked_by: str | None = None
    follows: str | None = None
    symptom: str | None = None
    known: bool = False
    rerun: str = ""
    transcript: list[Line] = []

    @property
    def variant(self) -> str:
        return f"{self.dialect} {self.transport}"

    @property
    def label(self) -> str:
        if self.known:
            return "fixed" if self.status == "pass" else "known"
        return "follows" if self.follows else self.status

    @property
    def is_ok(self) -> bool:
        return self.status != "pass" if self.known else self.status in ("pass", "warn")

    def follow(self, cause: str) -> None:
        self.symptom = self.finding.came if self.finding else self.why_not_run
        self.follows, self.finding, self.why_not_run = cause, None, None

    def hide(self, mask: Callable[[str], str]) -> None:
        """Apply `mask` to all that may quote the conversation."""
        for line in self.transcript:
            line.text = mask(line.text)
        if finding := self.finding:
            finding.expected, finding.came = mask(finding.expected), mask(finding.came)
        self.why_not_run = self.why_not_run and mask(self.why_not_run)
        self.symptom = self.symptom and mask(self.symptom)

    def explanation(self) -> list[tuple[str, str]]:
        """Headed paragraphs that say what is wrong, for every kind of report."""
        if self.finding:
            parts = [
                ("Rule", f"{self.finding.rule}: {self.finding.text}"),
                ("Expected", self.finding.expected),
                ("Came", self.finding.came),
                ("Likely cause", self.finding.likely_cause),
            ]
        elif self.follows:
            parts = [("Follows from", f"{self.follows}. Mend that first.")]
            parts.append(("Came", self.symptom or ""))
        elif self.why_not_run:
            parts = [("Not run", self.why_not_run)]
        else:
            parts = [("Fixed", "It passes. Take it off the known failures.")] if self.known else []
        return [*parts, ("Rerun", self.rerun)]


class Report(Struct):
    client: str
    case_set: int
    profile: str
    results: list[Result]
    untested: dict[str, str] = {}  # what the client claims or was offered, and why

    @property
    def is_ok(self) -> bool:
        return all(result.is_ok for result in self.results)

    def summary(self) -> str:
        counts = Counter(result.label for result in self.results)
        labels = ("pass", "warn", "fail", "follows", "not run", "known", "fixed")
        return ", ".join(f"{counts[label]} {label}" for label in labels if counts[label])

    def notes(self) -> list[str]:
        claims: dict[str, list[str]] = {}
        for claim, why in self.untested.items():
            claims.setdefault(why, []).append(claim)
        return [f"Not tested: {', '.join(alike)} ({why})" for why, alike in claims.items()]

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def read_report(path: Path) -> Report:
    try:
        return msgspec.json.decode(read_text(path), type=Report)
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is not a report written with --json: {error}") from None
