"""The commands that handle stored data. The size is the number of dead letters, or of keys."""

import re

from msgspec import Struct, json

from benchmarks.harness import expect, save
from benchmarks.sizes.data import expect_lines
from benchmarks.sizes.trial import OWN_PARTS, PAIR, Seconds, Trial, chain, write


class _Line(Struct, gc=False):
    key: str | None = None
    value: object = None
    component: str = ""


def dead_letters(trial: Trial) -> Seconds:
    bolt = {"python": f"{OWN_PARTS}/exact.py:refuse", "fields": PAIR}
    topology = chain(trial.read(fields=PAIR), bolt, write("text"))
    seconds = {"making them": trial.run(topology, status=1).seconds}
    seconds["`dead list`"] = trial.command("dead", "list", "bench.yaml").seconds
    groups = re.findall(r"^([\d,]+) at b0: ", trial.take("printed").decode(), re.MULTILINE)
    expect(sum(int(it.replace(",", "")) for it in groups), trial.size)
    redrive = trial.command("dead", "redrive", "bench.yaml", BENCH_MENDED="1")
    expect_lines(trial.take(), trial.data.pairs, trial.size)
    return seconds | {"`dead redrive`": redrive.seconds}


def keys(trial: Trial) -> Seconds:
    """Each stage goes on from the last, so that the final dump checks them all."""
    bolt = {"python": f"{OWN_PARTS}/exact.py:count", "fields": PAIR, "by": ["key"]}
    topology = chain(trial.read("unique", PAIR), bolt)
    seconds = {"storing them": trial.run(topology).seconds}
    dump = ["state", "dump", "bench.yaml", "-c", "b0"]
    seconds["`state dump`"] = trial.command(*dump).seconds
    (trial.folder / "printed").rename(trial.folder / "dump")
    trial.command("state", "reset", "bench.yaml", "b0")
    seconds["`state restore`"] = trial.command("state", "restore", "bench.yaml", "dump").seconds
    topology["bolts"]["b0"]["parallelism"] = 3
    seconds["a run that rescales"] = trial.command("run", save(topology, trial.folder)).seconds
    trial.command(*dump)
    lines = json.Decoder(_Line).decode_lines(trial.take("printed"))
    found = [it.key for it in lines if it.key is not None and it.value == 1]
    expect(len(found), trial.size)
    expect(set(found), set(map("{}/{}".format, trial.data.keys, range(trial.size))))
    return seconds
