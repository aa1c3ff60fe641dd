"""One HTML page of clients by cases. It has no script, and loads nothing."""

from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby
from pathlib import Path

from anybolt_spec.cases import CASES
from anybolt_spec.reports import LEGEND, transcript_line
from anybolt_spec.results import Report, Result
from anybolt_spec.rules import RULES

_KEY = (
    "Choose a cell for its transcript. fail: a MUST is broken. warn: a SHOULD is. follows: from "
    "another case's failure. known: listed as a known failure. fixed: listed, but passes. A dash: "
    "the client does not declare what the case needs, or the case was not selected."
)


def to_html(reports: Sequence[Report]) -> bytes:
    return "\n".join(_page(reports)).encode(errors="backslashreplace")


def _page(reports: Sequence[Report]) -> Iterator[str]:
    columns: list[tuple[Report, dict[str, Result]]] = [
        (report, {result.case: result for result in results})
        for report in reports
        for _, results in groupby(report.results, lambda result: result.variant)
    ]
    rows = {result.case: result for report in reports for result in report.results}
    names = [name for name in {**CASES, **rows} if name in rows]
    case_sets = ", ".join(sorted({str(report.case_set) for report in reports}))

    yield '<!doctype html><html lang="en"><meta charset="utf-8">'
    yield """<meta http-equiv="Content-Security-Policy"
        content="default-src 'none'; style-src 'unsafe-inline'">"""
    yield '<meta name="viewport" content="width=device-width"><title>anybolt conformance</title>'
    yield f"<style>{Path(__file__).with_suffix('.css').read_text(encoding='utf-8')}</style>"
    yield f"<h1>anybolt conformance</h1><p>Case set {case_sets}. {_KEY}</p>"
    yield '<p><label><input type="checkbox"> Hide the cases that every client passes</label></p>'
    yield '<table><thead><tr><th rowspan="2" colspan="2">Case and rule</th>'
    for report in reports:
        span = sum(owner is report for owner, _ in columns)
        about = (f"profile {report.profile}", report.summary())
        lines = "".join(f"<small>{escape(line)}</small>" for line in about)
        yield f'<th colspan="{span}">{escape(report.client)}{lines}</th>'
    yield "</tr><tr>"
    for _, results in columns:
        yield f'<th scope="col"><small>{escape(next(iter(results.values())).variant)}</small></th>'
    yield "</tr></thead><tbody>"

    details = []
    for section, cases in groupby(names, lambda name: name.partition("/")[0]):
        yield f'<tr><th colspan="{len(columns) + 2}">{escape(section)}</th></tr>'
        for name in cases:
            yield f"<tr>{_row_heading(rows[name])}"
            for number, (report, results) in enumerate(columns, 1):
                if name in results:
                    anchor = escape(f"{number}/{name}")
                    yield _cell(results[name], anchor)
                    details.append(_detail(report, results[name], anchor))
                else:
                    yield "<td></td>"
            yield "</tr>"
    yield "</tbody></table>"
    for report in reports:
        yield from (f"<p>{escape(f'{report.client}: {note}')}</p>" for note in report.notes())
    yield from details


def _row_heading(result: Result) -> str:
    text = RULES[result.rule].text if result.rule in RULES else ""
    return (
        f'<th scope="row"><code>{escape(result.case)}</code><small>{escape(result.title)}</small>'
        f'</th><th><abbr title="{escape(text)}">{escape(result.rule)}</abbr></th>'
    )


def _cell(result: Result, anchor: str) -> str:
    text = escape(f"{result.label} {result.finding.rule}" if result.finding else result.label)
    return f'<td class="{result.label.replace(" ", "-")}"><a href="#{anchor}">{text}</a></td>'


def _detail(report: Report, result: Result, anchor: str) -> str:
    heading = f"{result.label}: {result.case} ({report.client}, {result.variant})"
    paragraphs = "".join(
        f"<dt>{name}</dt><dd>{escape(text)}</dd>"
        for name, text in [("Case", result.title), *result.explanation()]
    )
    lines = "".join(
        f'<span class="{line.speaker}">{escape(transcript_line(line))}</span>'
        for line in result.transcript
    )
    # A fragment that names nothing closes the panel and leaves the table where it was.
    return (
        f'<section id="{anchor}"><a href="#closed">Close</a><h2>{escape(heading)}</h2>'
        f"<dl>{paragraphs}</dl><p>{LEGEND}</p><pre>{lines}</pre></section>"
    )
