"""One case at one size, in a folder of its own."""

import sys
from pathlib import Path
from typing import Any

from benchmarks.harness import ANYBOLT, Topology, Usage, execute, save
from benchmarks.sizes.data import FIELDS, Data, expect_lines

OWN_PARTS = Path(__file__).resolve().parent / "parts"
PAIR = ["n", "key"]

Keys = dict[str, Any]
Seconds = dict[str, float]  # for each stage of a case that is timed


class Trial:
    def __init__(self, data: Data, size: int, folder: Path) -> None:
        self.data, self.size, self.folder = data, size, folder

    def read(self, kind: str = "jsonl", fields: list[str] = FIELDS, **options: Any) -> Keys:
        options = {"path": str(self.data.file(kind, self.size)), "format": "jsonl"} | options
        return {"use": "read_file", "with": options, "fields": fields}

    def run(self, topology: Topology, built: bool = False, status: int = 0) -> Usage:
        file = save(topology, self.folder)
        if built:
            return execute([sys.executable, OWN_PARTS / "built.py", file], self.folder)
        return self.command("run", file, status=status)

    def command(self, *arguments: object, status: int = 0, **env: str) -> Usage:
        """It prints to the file `printed`."""
        shell = ["sh", "-c", f'"$@" > printed; test $? = {status}', "sh"]
        return execute([*shell, *ANYBOLT, *arguments], self.folder, **env)

    def take(self, name: str = "out") -> bytes:
        content = (self.folder / name).read_bytes()
        (self.folder / name).unlink()
        return content

    def checked(self, topology: Topology, wanted: bytes, built: bool = False) -> Seconds:
        seconds = self.run(topology, built).seconds
        expect_lines(self.take(), wanted, self.size)
        return {"": seconds}


def write(kind: str = "jsonl") -> Keys:
    return {"use": "write_file", "with": {"path": "out", "format": kind}}


def chain(spout: Keys, *bolts: Keys) -> Topology:
    """With `state:`. A bolt's `by` stands for a grouping by those fields."""
    linked, last = {}, "source"
    for at, keys in enumerate(bolts):
        grouping = {"grouping": "fields", "by": keys["by"]} if "by" in keys else {}
        own = {name: value for name, value in keys.items() if name != "by"}
        linked[f"b{at}"] = own | {"inputs": [{"from": last} | grouping]}
        last = f"b{at}"
    return {"state": "state", "stateless": True, "spouts": {"source": spout}, "bolts": linked}
