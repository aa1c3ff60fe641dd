"""A whole run, as the command line asks for it."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from anybolt_spec import runner
from anybolt_spec.errors import UsageError
from anybolt_spec.orphans import ending_orphans
from anybolt_spec.plan import Selection, read_known_failures, select, untested
from anybolt_spec.reports import terminal
from anybolt_spec.reports.junit import to_junit
from anybolt_spec.reports.matrix import to_html
from anybolt_spec.results import Report
from anybolt_spec.subject import Subject


@dataclass(frozen=True, slots=True)
class Options:
    """`invocation` is the command line up to `--`, less all that selects cases or names reports."""

    invocation: Sequence[str]
    selection: Selection
    timeout: float
    jobs: int
    known_failures: Path | None
    json: Path | None
    junit: Path | None
    html: Path | None
    verbose: bool
    mask: Callable[[str], str] = str  # hides secrets in the reports


def conform(subject: Subject, options: Options) -> bool:
    """Run the cases and write the reports. Return whether the client passed."""
    jobs = select(subject, options.selection)
    listed = options.known_failures
    known = read_known_failures(listed, subject) if listed else set()
    stderr = Console(stderr=True)
    bar = Progress(console=stderr, transient=True, disable=not stderr.is_terminal)
    with ending_orphans(), bar:
        task = bar.add_task("Running cases", total=len(jobs))
        found = runner.run(subject, jobs, options.timeout, options.jobs, lambda: bar.advance(task))
    results = found.results
    declined = dict.fromkeys(sorted(found.declined), "not used by the component")
    if not results:
        raise UsageError(f"nothing would run: the component does not use {', '.join(declined)}")
    command = list(map(options.mask, subject.command))
    for job, result in results.items():
        one = ["--dialect", result.dialect, "--transport", result.transport, "--case", result.case]
        result.rerun = shlex.join([*options.invocation, *one, "--", *command])
        result.hide(options.mask)
        result.known = job in known
    # A cause that was not selected is known, too, if all that follows from it is.
    for job, result in results.items():
        effects = [
            it.known
            for (_, way), it in results.items()
            if (it.follows, way) == (result.case, job[1])
        ]
        result.known |= job not in jobs and bool(effects) and all(effects)
    judged = [job for job, result in results.items() if result.status != "not run"]
    report = Report(
        subject.manifest.name,
        options.selection.case_set,
        options.selection.profile,
        [*results.values()],
        untested(subject, judged) | declined,
    )
    terminal.show(report, Console(), options.verbose)
    if options.json:
        write(options.json, report.to_json())
    if options.junit:
        write(options.junit, to_junit(report))
    if options.html:
        write(options.html, to_html([report]))
    return report.is_ok


def write(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
