import random

import pytest

from anybolt.connectors.files.lines import LineCutter
from anybolt.connectors.files.options import ReadOptions
from anybolt.connectors.files.parsing import Parser
from anybolt.connectors.files.syntax import Syntax

PLAIN = [
    *(b"1", b"-0", b"-0.0", b"1.0", b"1e3", b"true", b"null", b'"x"', '"é"'.encode(), b'"\\u00e9"'),
    *(str(sign * 2**bits + by).encode() for sign in (1, -1) for bits in (63, 64) for by in (-1, 1)),
    b"9" * 400,
]
ODD_VALUES = [
    *(b"1e999", b"9" * 5000, b"01", b"NaN", b'"\\ud800"', b'"\xff"', b'"\t"', b"[1]", b"{}"),
    *(b'{"$bytes": "/w=="}', b'{"$float": []}', b"[" * 300 + b"]" * 300, b"\n1"),
]
ODD_KEYS = [b"new", b"file", b"offset", b"\\u0061", b'\\"', b"\xff", b"$bytes", b"", b"a"]
ODD_LINES = [b"", b" ", b"{}{}", b"{} {}\n", b"{\n}", b"[]", b"1", b"{", b" {}", b"{}\r", b"{}x"]


def line(rng, odds):
    pairs = [(key, rng.choice(PLAIN)) for key in rng.sample([b"a", b"b", b"c"], rng.randint(0, 3))]
    if rng.random() < odds:
        pairs.append((rng.choice([b"a", b"c"]), rng.choice(ODD_VALUES)))
    if rng.random() < odds:
        pairs.append((rng.choice(ODD_KEYS), rng.choice(PLAIN)))
    if rng.random() < odds:
        return rng.choice(ODD_LINES)
    return b"{" + b",".join(b'"%s":%s' % pair for pair in pairs) + b"}"


@pytest.mark.parametrize("seed", range(40))
def test_the_quick_way_gives_what_the_general_way_does(seed):
    rng = random.Random(seed)
    fields = ["a", *rng.sample(["b", "new", "never", "file", "offset"], 2)]
    quick, general = (Parser(ReadOptions("in", format="jsonl"), fields, 1 << 20) for _ in "12")
    general._flat, cutter = None, LineCutter(Syntax(1 << 20))
    for turn in range(200):
        lines = [line(rng, 0.02 if turn > 20 else 0) for _ in range(rng.randint(1, 5))]
        for block in cutter.feed(b"\n".join(lines) + b"\n"):
            assert repr(quick.parse(block, "in")) == repr(general.parse(block, "in"))
            assert (quick.records, quick.unseen_keys) == (general.records, general.unseen_keys)
    assert quick._flat._hits > 10
