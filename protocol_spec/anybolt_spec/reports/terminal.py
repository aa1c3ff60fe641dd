"""One line for each case, then the details of those that did not pass."""

from collections import Counter
from itertools import groupby

from rich.console import Console
from rich.text import Text

from anybolt_spec.reports import LEGEND, transcript_line
from anybolt_spec.results import Report, Result

_STYLES = {"pass": "green", "warn": "yellow", "follows": "yellow", "known": "cyan"}
_TRANSCRIPT_LINES = 24
_ALIKE = 6


def _by_cause(results: list[Result]) -> list[list[Result]]:
    """Those that need explaining, once for each cause. A case for the broken rule leads."""
    groups: dict[object, list[Result]] = {}
    for number, result in enumerate(results):
        if result.label not in ("pass", "known", "follows"):
            finding = result.finding
            key = (finding.rule, finding.likely_cause) if finding else number
            groups.setdefault(key, []).append(result)
    return [
        sorted(group, key=lambda each: bool(each.finding and each.finding.rule != each.rule))
        for group in groups.values()
    ]


def show(report: Report, console: Console, verbose: bool = False) -> None:
    def say(*parts: str | tuple[str, str]) -> None:
        console.print(Text.assemble(*parts), soft_wrap=True)

    def label(result: Result) -> tuple[str, str]:
        return f"{result.label:8}", _STYLES.get(result.label, "bold red")

    width = max(len(result.case) for result in report.results)
    for variant, results in groupby(report.results, lambda result: result.variant):
        say((f"{report.client}: {variant}", "bold"))
        blocked: Counter[str] = Counter()
        for result in results:
            if result.blocked_by:
                blocked[result.blocked_by] += 1
            elif result.follows:
                say("  ", label(result), f"{result.case:{width}}  from {result.follows}")
            else:
                say("  ", label(result), f"{result.case:{width}}  {result.rule:3} {result.title}")
        for gate, count in blocked.items():
            say("  ", ("not run ", "bold red"), f"{count} more, until {gate} passes")
        say()

    ran = [result for result in report.results if not result.blocked_by]
    for result, *alike in [[each] for each in ran] if verbose else _by_cause(ran):
        say(label(result), (f"{result.case} ({result.variant})", "bold"))
        for heading, text in result.explanation():
            say((f"  {heading:14}", "bold"), text)
        for number, other in enumerate(alike[:_ALIKE]):
            say((f"  {'' if number else 'Also in':14}", "bold"), f"{other.case} ({other.variant})")
        if alike[_ALIKE:]:
            say(" " * 16, f"and {len(alike) - _ALIKE} more")
        lines = result.transcript if verbose else result.transcript[-_TRANSCRIPT_LINES:]
        part = "" if lines == result.transcript else ". Its end only: --verbose shows more"
        say(("  Transcript    ", "bold"), (LEGEND + part, "dim"))
        for line in lines:
            say("  ", (transcript_line(line), "" if line.speaker == "client" else "dim"))
        say()
    for note in report.notes():
        say((note, "yellow"))
    summary = f"{report.client}: {report.summary()}"
    about = f" (case set {report.case_set}, profile {report.profile})"
    say((summary, "bold green" if report.is_ok else "bold red"), about)
