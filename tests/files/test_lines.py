import random

from anybolt.connectors.files.lines import WINDOW, LineCutter, fingerprint
from anybolt.connectors.files.syntax import Syntax


def test_lines_and_positions_are_the_same_however_the_bytes_are_cut():
    for seed in range(150):
        rng = random.Random(seed)
        limit = rng.choice([40, 1500, 10**6])
        lines = [b"x" * rng.choice([0, 1, 40, 41, 1500, 1501]) + b"\n" for _ in range(20)]
        lines.append(b"y" * rng.choice([1, 41, 3000]))
        data, cutter, blocks = b"".join(lines), LineCutter(Syntax(limit)), []
        while cutter.offset < len(data):
            size = rng.choice([1, 7, 900, 9000])
            blocks += cutter.feed(data[cutter.offset : cutter.offset + size])
            assert len(cutter.unfinished) <= max(limit, WINDOW)
        found = [(block, i) for block in blocks + cutter.finish() for i in range(block.count)]
        offset = 0
        for number, (line, (block, index)) in enumerate(zip(lines, found, strict=True), 1):
            mark = fingerprint(data[:WINDOW], data[:offset], offset)
            assert block.position(index) == (offset, number, mark)
            assert bool(block.problem) == (len(line.rstrip()) > limit)
            assert block.problem or block.data.split(b"\n")[index] == line.rstrip()
            offset += len(line)


def test_an_endless_line_is_not_kept():
    cutter = LineCutter(Syntax(5000))
    for _ in range(100):
        assert cutter.feed(b"x" * 4096) == []
    assert len(cutter.unfinished) == WINDOW
