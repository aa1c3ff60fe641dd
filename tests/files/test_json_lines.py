import random

import pytest
from msgspec import Raw, json

from anybolt.connectors.files.lines import LineCutter
from anybolt.connectors.files.options import ReadOptions
from anybolt.connectors.files.parsing import Parser
from anybolt.connectors.files.syntax import Syntax
from anybolt_bridge.tagged import from_tagged
from anybolt_bridge.values import check_depth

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


def an_object(rng, odds):
    pairs = [(key, rng.choice(PLAIN)) for key in rng.sample([b"a", b"b", b"c"], rng.randint(0, 3))]
    if rng.random() < odds:
        pairs.append((b"d", rng.choice(ODD_VALUES)))
    if rng.random() < odds:
        pairs.append((rng.choice(ODD_KEYS), rng.choice(PLAIN)))
    if rng.random() < odds:
        return rng.choice(ODD_LINES)
    return b"{" + b",".join(b'"%s":%s' % pair for pair in pairs) + b"}"


def line(rng, under, odds):
    text = an_object(rng, odds)
    for key in reversed(under):
        inner = b"null" if rng.random() < 0.1 else text
        text = b'{"z": [{}], "%s": %s}' % (rng.choice([key, key, "other"]).encode(), inner)
    return text


def plainly(text, fields, under, offset):
    """A row, "skipped" or "rejected"."""
    if not text.strip():
        return "skipped"
    try:
        text.decode()
        keys = json.decode(text, type=dict[str, Raw])
        for key in under:
            if (keys := json.decode(keys.get(key, b"null"), type=dict[str, Raw] | None)) is None:
                return "skipped"
        added = {"file": "in", "offset": offset}
        row = [json.decode(keys[it]) if it in keys else added.get(it) for it in fields]
        check_depth(row)
        return from_tagged(row)
    except ValueError:
        return "rejected"


@pytest.mark.parametrize("seed", range(30))
def test_blocks_give_what_each_line_gives_alone(seed, monkeypatch):
    rng = random.Random(seed)
    fields = ["a", *rng.sample(["b", "d", "new", "never", "file", "offset"], 3)]
    if seed % 5 == 0:  # No struct can have this key, so whole values are built.
        fields.append('"')
        monkeypatch.setitem(globals(), "ODD_VALUES", ODD_VALUES[2:])
    under = ["x", "y"][: seed % 3]
    options = ReadOptions("in", format="jsonl", under=under or None)
    parser, cutter, offset = Parser(options, fields, 1 << 20), LineCutter(Syntax(1 << 20)), 0
    for turn in range(150):
        lines = [line(rng, under, 0.05 if turn > 5 else 0) for _ in range(rng.randint(1, 5))]
        [block] = cutter.feed(data := b"\n".join(lines) + b"\n")
        parsed, expected = parser.parse(block, "in"), []
        for text in data.split(b"\n")[:-1]:
            expected.append(plainly(text, fields, under, offset))
            offset += len(text) + 1
        found = dict(zip(parsed.rows, map(list, zip(*parsed.columns))))
        found |= {it.row: "rejected" for it in parsed.rejected}
        assert repr([found.get(at, "skipped") for at in range(block.count)]) == repr(expected)
    assert "a" not in parser.unseen_keys
    assert ("never" in parser.unseen_keys) == ("never" in fields)
