"""Counting, grouping and selecting the letters in a file that changes."""

import json
import os
from functools import partial

import pytest

from anybolt.state import letter_survey, letter_tail
from anybolt.state.errors import StateError
from anybolt.state.letter_survey import Survey
from anybolt.state.letter_tail import LetterCount
from anybolt.state.letter_views import every_letter
from letters.supervising import line


def add(path, *lines):
    with open(path, "ab") as file:
        file.write(b"".join(lines))


def groups(survey, bolt=None, reason=None):
    return [(it.component, it.reason, it.count) for it in survey.summary(bolt, reason, 0).groups]


def test_the_count_and_the_summary_follow_whatever_is_done_to_the_file(topology, path, monkeypatch):
    monkeypatch.setattr(letter_tail, "_CHUNK_BYTES", 50)
    count, survey = LetterCount(), Survey(topology)

    def waiting():
        summary = survey.summary(None, None, 20)
        assert count.read(path) == summary.waiting == len(summary.latest)
        return "".join(json.loads(it.values)["word"] for it in summary.latest if it.component)

    assert waiting() == ""
    add(path, line("a"), b"\n  \n", line("b"))
    assert waiting() == "ab"
    add(path, line("c")[:40])  # an append under way
    assert (waiting(), count.read(path)) == ("ab", 3)
    add(path, line("c")[40:-1])
    assert waiting() == "abc"
    add(path, b"\n", line("d"))
    assert waiting() == "abcd"
    path.write_bytes(b"".join(map(line, "vwxyz")))  # the same file, and longer
    assert waiting() == "vwxyz"
    path.write_bytes(b"".join(map(line, "Vwxyz")))
    os.utime(path, ns=(1, 1))  # the clock may not have moved since the last write
    assert waiting() == "Vwxyz"
    path.with_name("new").write_bytes(line("n"))
    path.with_name("new").rename(path)
    assert waiting() == "n"
    path.unlink()
    assert waiting() == ""


def test_only_what_was_appended_is_read_again(topology, path, monkeypatch):
    add(path, *(line(str(n)) for n in range(1000)))
    count, survey, read = LetterCount(), Survey(topology), []
    count.read(path), groups(survey), groups(survey, "picky", "failed")
    pread = os.pread
    monkeypatch.setattr(os, "pread", lambda *given: read.append(data := pread(*given)) or data)
    assert (count.read(path), groups(survey, "picky", "failed")[0][2], read) == (1000, 1000, [])
    add(path, line("new"))
    assert (count.read(path), groups(survey, "picky", "failed")[0][2]) == (1001, 1001)
    assert sum(map(len, read)) < path.stat().st_size / 5


REASONS = {
    "ValueError: no price for …": ["ValueError: no price for 17", "ValueError: no price for -2.5"],
    "no such fruit as … here": ["no such fruit as apple here", "no such fruit as pear here"],
    "KeyError: …": ["KeyError: 'a b'", 'KeyError: "can\'t"'],
    "order … came at …": [
        "order 5f0c-41d2-a97b came at 2026-03-02T09:00:00+00:00",
        "order A17 came at 9",
    ],
    "Traceback: … Boom in line …": ["Traceback:\n a\nBoom in line 3", "Traceback:\nBoom in line 4"],
    "HTTP 503": ["HTTP 503"] * 2,
    "boom": ["boom"] * 2,
    "boom again": ["boom\x1b\tagain"] * 2,
    "no reason given": [""] * 2,
}


def test_reasons_that_differ_in_a_value_are_one_group_which_its_reason_selects(topology, path):
    for first, second in REASONS.values():
        add(path, line("apple", reason=f"bolt 'picky': {first}"), line("pear", reason=second))
    for bolt in "a1", "b2":
        add(path, line("x", spout="words", reason=f"it failed 4 times: bolt '{bolt}': no 7"))
    add(path, b"junk\n")
    listed = groups(survey := Survey(topology))
    assert listed == [
        *(("picky", reason, 2) for reason in REASONS),
        ("words", "it failed 4 times: bolt 'a1': no 7", 1),
        ("words", "it failed 4 times: bolt 'b2': no 7", 1),
        ("", "it is not a dead letter", 1),
    ]
    for group in listed:
        assert groups(survey, *group[:2]) == groups(survey, None, group[1]) == [group]
    assert groups(survey, None, "for 17") == [("picky", "ValueError: no price for 17", 1)]
    assert [it[1] for it in groups(survey, None, "boo")] == ["boom", "boom again"]
    assert groups(survey, "words", "boom") == []


def test_reasons_with_nothing_in_common_make_a_bounded_number_of_groups(topology, path):
    names = ["".join(chr(97 + int(digit)) for digit in str(n)) for n in range(300)]
    add(path, *(line("x", reason=f"no price for {name}") for name in names))
    add(path, *(line("x", reason=f"{name} is unknown") for name in names))
    listed = groups(survey := Survey(topology))
    assert len(listed) == 101 and sum(count for *_, count in listed) == 600
    assert listed[:2] == [("picky", "other reasons", 251), ("picky", "no price for …", 250)]
    for bolt, reason, count in listed[:3]:
        assert sum(it[2] for it in groups(survey, bolt, reason)) == count


def test_views_mask_secrets_clip_values_and_say_why_a_letter_stays(topology, path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret := "hunter2hunter2")
    add(path, line(secret + "x" * 900, reason=f"bad {secret}"), line("\ud800", bolt="gone"))
    add(path, line("r", spout="words", rejected=True, reason="unreadable"))
    add(path, line("r", spout="words", rejected=True, reason="it failed 4 times: bolt 'picky': no"))
    summary = Survey(topology).summary(None, None, 4)
    assert secret not in repr(summary) and len(summary.latest[0].values) == 501
    assert summary.latest[1].values.encode() == rb'{"word": "\ud800"}'
    stays = ["", "the topology has no 'gone'", "its source rejected it", ""]
    assert [it.stays for it in summary.latest] == stays


def test_pages_give_every_letter_once_or_say_that_the_file_has_changed(topology, path, monkeypatch):
    monkeypatch.setattr(letter_survey, "_PAGE_BYTES", 300)
    pages = partial(Survey(topology).page, None, "odd")
    assert list(every_letter(pages)) == []
    add(path, *(line(n, reason=["even", "odd"][n % 2]) for n in range(20)))
    assert [json.loads(it.values)["word"] for it in every_letter(pages)] == [*range(1, 20, 2)]
    next(letters := every_letter(pages))
    path.unlink()
    with pytest.raises(StateError, match="changed while it was being listed"):
        list(letters)
