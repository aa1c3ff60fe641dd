"""The reference workload with no framework: INPUT OUTPUT."""

import json
import sys
from pathlib import Path


def main(source: str, output: str) -> None:
    totals: dict[str, int] = {}
    reported = {}
    with open(source) as lines:
        for line in lines:
            for word in line.split():
                totals[word] = total = totals.get(word, 0) + 1
                reported[word] = total
    Path(output).write_text(json.dumps(reported))


main(*sys.argv[1:])
