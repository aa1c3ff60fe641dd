"""A function and the equal class give the same output, state and dead letters."""

import json
import os
import random

import pytest

from support import anybolt, read_jsonl, write_files

SEEDS = int(os.environ.get("ANYBOLT_TEST_SEEDS", 3))
BOLTS = """
    import asyncio, datetime, random
    from anybolt_client import Bolt, Cell, NeverRetry

    def work(key, n, steps, state):
        for step in steps:
            held = state.value
            if step == "add":
                state.value = held + n if type(held) is int else n
            elif step == "append" and type(held) is list:
                held.append({"n": n})
            elif step == "nest" and type(held) is list and held:
                held[0]["n"] += 1
            elif step in ("append", "nest"):
                state.value = []
            elif step == "tally" and type(held) is dict:
                held["n"] = [held["n"] + 1, float(held["n"]), held["n"]][n % 3]
            elif step == "tally":
                state.value = {"n": n}
            elif step == "text":
                state.value = f"é{n}"
            elif step == "clear":
                state.clear()
            elif step == "emit":
                yield {"key": key, "n": n, "held": held} if n % 2 else (key, n, held)
            elif step == "unsendable":
                yield key, n, datetime.date.min
            elif step == "unstorable":
                state.value = {n}
                return
            else:
                raise {"raise": ValueError, "never": NeverRetry}[step](f"at {n}")

    async def work_async(key, n, steps, state):
        for row in work(key, n, steps, state):
            yield row
            await asyncio.sleep(random.random() / 1000)

    class Work(Bolt):
        def process(self, tup):
            key, cell = tup["key"], Cell(self.state.get(tup["key"]))
            for row in work(*tup.values, cell):
                self.emit(list(row.values()) if type(row) is dict else row)
            if cell.value is None:
                self.state.pop(key, None)
            else:
                self.state[key] = cell.value

    if __name__ == "__main__":
        Work().run()
"""
WAYS = {
    "class": {"python": "bolts.py"},
    "function": {"python": "bolts.py:work"},
    "threads": {"python": "bolts.py:work", "concurrency": 4},
    "async": {"python": "bolts.py:work_async", "concurrency": 20},
    "unordered": {"python": "bolts.py:work_async", "ordered": False},
}
WEIGHTS = {"add": 30, "append": 30, "nest": 10, "tally": 40, "text": 3, "clear": 2, "emit": 50}
WEIGHTS |= dict.fromkeys(["raise", "never", "unsendable", "unstorable"], 1)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_with_errors_at_random_rows(project, seed):
    rng = random.Random(seed)
    keys = [*map(str, range(rng.choice([3, 40]))), 7, None]
    plans = [rng.choices([*WEIGHTS], [*WEIGHTS.values()], k=rng.randrange(5)) for _ in range(1500)]
    rows = [{"key": rng.choice(keys), "n": n, "steps": steps} for n, steps in enumerate(plans)]
    write_files(project.folder, {"bolts.py": BOLTS, "in.jsonl": "\n".join(map(json.dumps, rows))})
    project.topology["state"] = "state"
    project.configure(max_retries=seed % 2)
    source = {"use": "read_file", "with": {"path": "in.jsonl", "format": "jsonl"}}
    project.spout("rows", fields=["key", "n", "steps"], **source)
    shared = {"fields": ["key", "n", "held"], "dialect": ["batch", "json", "msgpack"][seed % 3]}
    for name, way in WAYS.items():
        project.bolt(
            name, inputs=[{"from": "rows", "grouping": "fields", "by": ["key"]}], **way | shared
        )
        project.bolt(f"{name}_out", **{"use": "write_file", "with": {"path": name}})
    project.run(status=1)

    dump = map(json.loads, anybolt("state", "dump", project.save()).stdout.splitlines())
    entries, letters = [it for it in dump if "key" in it], project.records("t.dead.jsonl")

    def outcome(name):
        output = read_jsonl(project.folder / name)
        return (
            sorted(output, key=lambda row: row["n"]) if name == "unordered" else output,
            {it["key"]: it["value"] for it in entries if it["component"] == name},
            sorted(
                (it["tuple"][1], it["reason"].partition(": ")[2])
                for it in letters
                if it["bolt"] == name
            ),
        )

    expected = outcome("class")
    failing = [n for n, steps in enumerate(plans) if 1 in map(WEIGHTS.get, steps)]
    assert all(expected) and [n for n, _ in expected[2]] == failing
    for name in WAYS:
        assert outcome(name) == expected, name
