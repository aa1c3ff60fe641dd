"""A word count whose output shows any tuple that is lost or repeated, and input that keeps coming.

read_file → split → a `map` script → a count in state → write_file, which gets every running total.
"""

import random
import shutil
import threading
from collections import Counter
from contextlib import contextmanager

from runtime.project import Project
from state.counting import PROGRAMS, totals
from support import wait_until

SPLIT = """
    class Split(Bolt):
        def process(self, tup):
            if os.path.exists("outage"):
                open("outage.met", "w").close()
                raise Unavailable("as the test wishes")
            for word in tup.values[0].split():
                self.emit([word])
    Split().run()
"""
_VOCABULARY, _WORDS_PER_LINE = 2000, 5


class WordChain(Project):
    """Inside a `with` block, lines are added whenever the output is less than `backlog` behind."""

    def __init__(self, folder, workers=1, backlog=2000, **split):
        super().__init__(folder)
        self.input, self.out = folder / "in.txt", folder / "out"
        self.input.touch()
        self.out.touch()
        self.true, self.fed, self._backlog = Counter(), 0, backlog
        self._written = self._offset = 0
        self._rng, self._reading = random.Random(1), threading.Lock()
        self.topology["state"] = str(folder / "state")
        self.configure(workers=workers)
        self.spout("lines", use="read_file", **{"with": {"path": str(self.input), "follow": True}})
        keys = {"fields": ["word"], "stateless": True, "parallelism": 2}
        self.bolt("split", None if split else SPLIT, **keys, **split)
        self.bolt("upper", script=["sed", "s/w/W/"], mode="map", fields=["word"])
        keys |= {"fields": ["word", "total"], "tasks": 4}
        by_word = {"from": "upper", "grouping": "fields", "by": ["word"]}
        self.bolt("count", PROGRAMS["count.py"], inputs=[by_word], **keys)
        self.bolt("sink", use="write_file", **{"with": {"path": str(self.out)}})

    def __enter__(self):
        def keep_feeding():
            while not self._enough.wait(0.01):
                if self.fed - self.written() < self._backlog:
                    self.feed(self._backlog // 20 // _WORDS_PER_LINE)

        self._enough = threading.Event()
        self._feeder = threading.Thread(target=keep_feeding)
        self._feeder.start()
        return self

    def __exit__(self, *_):
        self._enough.set()
        self._feeder.join()

    def feed(self, lines):
        drawn = [self._rng.choices(range(_VOCABULARY), k=_WORDS_PER_LINE) for _ in range(lines)]
        self.true.update(f"W{n}" for line in drawn for n in line)
        self.fed += lines * _WORDS_PER_LINE
        with self.input.open("a") as file:
            file.write("".join(" ".join(f"w{n}" for n in line) + "\n" for line in drawn))

    def written(self):
        """How many rows the output has."""
        with self._reading, self.out.open("rb") as file:
            file.seek(self._offset)
            data = file.read()
            self._offset += data.rfind(b"\n") + 1
            self._written += data.count(b"\n")
            return self._written

    def await_flow(self, check=lambda: None, timeout=90):
        """Until words come out that are not fed yet, so that every component has worked since."""
        fed = self.fed
        wait_until(lambda: check() or self.written() > fed, timeout)

    @contextmanager
    def outage(self):
        """Lines wait at the split, so the topology cannot drain."""
        (self.folder / "outage").touch()
        try:
            wait_until((self.folder / "outage.met").exists)
            yield
        finally:
            (self.folder / "outage").unlink()

    def finish(self):
        """One more run, which reads what is left and ends. Return its log."""
        self.topology["spouts"]["lines"]["with"]["follow"] = False
        return self.run()

    def check(self):
        rows = Counter((row["word"], row["total"]) for row in self.records("out"))
        wanted = Counter((word, n + 1) for word, count in self.true.items() for n in range(count))
        missing, extra = (wanted - rows).total(), (rows - wanted).total()
        assert (missing, extra) == (0, 0), f"of {self.fed}: {missing} missing, {extra} too many"
        assert totals(self.folder / "state") == self.true
        assert not list(self.folder.glob("*.dead.jsonl"))

    def ship(self, folder):
        """Copy the topology and its programs, without the data. Return its file."""
        folder.mkdir()
        for path in [self.save(), *self.folder.glob("*.py")]:
            shutil.copy(path, folder)
        return folder / "t.yaml"
