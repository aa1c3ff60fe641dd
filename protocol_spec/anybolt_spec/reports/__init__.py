"""Showing results: on a terminal, as JUnit XML and as an HTML matrix."""

from anybolt_spec.transcript import Line

_MARKS = {"host": "→", "client": "←", "stderr": "!", "kit": "·"}
LEGEND = "→ to the client, ← from it, ! its standard error, · the kit"


def transcript_line(line: Line) -> str:
    return f"{line.milliseconds:8.1f} ms {_MARKS[line.speaker]} {line.text}"
