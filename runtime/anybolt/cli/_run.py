"""`anybolt run`. It alone uses argparse: Typer, with pydantic, would take a fifth of its start."""

import gc
from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress
from pathlib import Path

import anybolt
from anybolt.cli._running import DEBUG_HELP, FORMAT_HELP, Format, log_for, supervise

SUMMARY = "Run a topology until its spouts are done, or until a signal."
_INTERRUPTED = 130


def run(arguments: list[str]) -> int:
    """Return the exit status."""
    given = _parser().parse_args(arguments)
    options = {"until_idle": given.until_idle, "fresh": given.fresh, "keep_open": given.keep_open}
    log_format = Format(given.log_format)
    with suppress(KeyboardInterrupt):  # before the run has taken over the signals
        if given.watch:
            log = log_for(log_format, given.debug)
            from anybolt.cli._reloading import run_watched

            return run_watched(given.file, log, options)
        gc.disable()  # until the run is prepared
        topology = anybolt.load_topology(given.file)
        return supervise(topology, log_format, given.debug, **options).status
    return _INTERRUPTED


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="anybolt run",
        description=f"{SUMMARY} The first Ctrl-C drains it and cleans up."
        " The second stops it at once.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("file", metavar="FILE", type=Path, help="A topology file, or Storm's Flux.")
    add(
        "--until-idle",
        metavar="SECS",
        type=_seconds,
        help="End once no spout has emitted, and nothing has been pending, for this long.",
    )
    add("--fresh", action="store_true", help="Discard stored state first.")
    add(
        "--keep-open",
        action="store_true",
        help="Leave unfinished windows open at the end, for a later run.",
    )
    add("--watch", action="store_true", help="Reload on each save. If it has ended, run it again.")
    add("--log-format", choices=[it.value for it in Format], default="text", help=FORMAT_HELP)
    add("--debug", action="store_true", help=DEBUG_HELP)
    return parser


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if (seconds := float(text)) >= 0:
            return seconds
    raise ArgumentTypeError(f"{text!r} is not a number of seconds, 0 or more")
