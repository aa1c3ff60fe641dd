"""One line for each case, then the details of those that did not pass."""

from collections import Counter
from itertools import groupby

from rich.console import Console
from rich.text import Text

from anybolt_spec.reports import LEGEND, transcript_line
from anybolt_spec.results import Report, Result

_STYLES = {"pass": "green", "warn": "yellow", "known": "cyan"}
_TRANSCRIPT_LINES = 24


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
            else:
                say("  ", label(result), f"{result.case:{width}}  {result.rule}  {result.title}")
        for gate, count in blocked.items():
            say("  ", ("not run ", "bold red"), f"{count} more, until {gate} passes")
        say()

    for result in report.results:
        if result.blocked_by or (result.label in ("pass", "known") and not verbose):
            continue
        say(label(result), (f"{result.case} ({result.variant})", "bold"))
        for heading, text in result.explanation():
            say((f"  {heading:14}", "bold"), text)
        lines = result.transcript if verbose else result.transcript[-_TRANSCRIPT_LINES:]
        part = "" if lines == result.transcript else ". Its end only: --verbose shows more"
        say(("  Transcript    ", "bold"), (LEGEND + part, "dim"))
        for line in lines:
            say("  ", (transcript_line(line), "" if line.speaker == "client" else "dim"))
        say()
    summary = f"{report.client}: {report.summary()}"
    about = f" (case set {report.case_set}, profile {report.profile})"
    say((summary, "bold green" if report.is_ok else "bold red"), about)
