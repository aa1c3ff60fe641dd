"""The options of the built-in `window`, and the mistakes that can be made with them."""

import pytest
import yaml
from jsonschema import Draft7Validator

from anybolt.topology.schema import topology_schema

TEXT = """
state: state
spouts:
  hits: {python: spout.py, fields: [page, user, ts, ms, end]}
  more: {python: spout.py, fields: [end, ms, ts, user, page]}
  less: {python: spout.py, fields: [page, user, ts, ms]}
bolts:
  w:
    use: window
    with: {by: [page, user], time: ts, size: 60, compute: {n: count, slowest: {max: ms}}}
    tasks: 2
    inputs: [{from: hits, grouping: fields, by: [page]}]
"""
INPUT = "{from: hits, grouping: fields, by: [page]}"
COMPUTE = "compute: {n: count, slowest: {max: ms}}"


def test_it_names_its_own_streams_and_is_stateless_only_with_state(load):
    window = load(TEXT).components["w"]
    assert window.streams == {
        "default": ("page", "user", "start", "end", "n", "slowest"),
        "late": ("page", "user", "ts", "ms", "end"),
    }
    assert window.stateless
    assert not load(TEXT.replace("state: state", "")).components["w"].stateless
    assert list(load(TEXT.replace("time: ts,", "")).components["w"].streams) == ["default"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("size: 60", "size: 0.1, slide: 0.03, lateness: 5"),
        ("size: 60", "gap: 30"),
        ("size: 60", "size: 604800, slide: 86400, zone: Europe/Paris"),
        ("size: 60", "size: 3600, zone: Asia/Kolkata"),
        ("n: count", "n: {count: user}"),
        (COMPUTE, "keep: {min: ms}"),
        (COMPUTE, ""),
        (INPUT, "{from: hits, grouping: global}"),
        (INPUT, f"{INPUT}, {INPUT.replace('hits', 'more')}"),
    ],
)
def test_what_makes_sense_is_accepted(load, old, new):
    load(TEXT.replace(old, new))
    Draft7Validator(topology_schema()).validate(yaml.safe_load(TEXT.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("time: ts", "time: tss", "with.time: `hits` emits no field `tss`. Did you mean `ts`?"),
        (
            "[page, user]",
            "[page, usr]",
            "with.by: `hits` emits no field `usr`. Did you mean `user`",
        ),
        ("max: ms", "max: mss", "with.compute.slowest: `hits` emits no field `mss`. Did you mean"),
        ("max: ms", "maxx: ms", "with.compute.slowest.maxx: unknown key. Did you mean `max`?"),
        ("max: ms", "avg: ms", "Choose from `count`, `sum`, `min`, `max`, `mean`"),
        ("max: ms", "max: ms, min: ms", "must have one aggregate and its field"),
        ("n: count", "n: cuont", "there is no aggregate `cuont`. Did you mean `count`?"),
        (COMPUTE, "keep: {max: mss}", "with.keep: `hits` emits no field `mss`. Did you mean"),
        (COMPUTE, "keep: {max: ms, min: ms}", "must have `min` or `max` and its field"),
        ("size: 60", "size: 60, keep: {max: ms}", "cannot go with `compute`"),
        ("n: count", "n: sum", "`sum` needs a field. Write {sum: FIELD}."),
        ("n: count", "sum: ms", "Name the result first, as in {total: {sum: ms}}."),
        ("n: count", "count: cuont", "Did you mean `count`?"),
        ("n: count", "n: sum(ms)", "Write {n: {sum: ms}}."),
        ("n: count", "n: count(*)", "Write {n: count}."),
        ("n: count", "n: avg(ms)", "as in {total: {sum: FIELD}}. Choose from"),
        (
            "[page, user]",
            "time",
            "brackets. It is the key: for windows by time, write `time: FIELD`",
        ),
        ("size: 60", "size: 1m", "not `1m`. It is in seconds, or in the unit of the `time` field."),
        ("n: count", "page: count", "the window already emits a field `page`"),
        ("n: count", "start: count", "the window already emits a field `start`"),
        ("[page, user]", "[page, end]", "the window emits a field `end` of its own"),
        ("[page, user]", "[page, page]", "names `page` twice"),
        ("size: 60,", "", "with.size: is missing. Add it, or `gap` for sessions."),
        ("size: 60", "size: 0", "with.size: must be at least"),
        ("size: 60", "size: 60, gap: 5", "with.size: sessions, which `gap` asks for, have no"),
        ("size: 60", "gap: 5, zone: UTC", "with.zone: sessions"),
        ("size: 60", "size: 60, slide: 61", "with.slide: cannot exceed `size`"),
        ("size: 60", "size: 60, slide: 0.0001", "in more than 100,000 windows"),
        ("time: ts", "lateness: 5", "with.lateness: needs `time`"),
        ("size: 60", "size: 60, zone: Europe/Pariss", "Did you mean `Europe/Paris`?"),
        ("size: 60", "size: 60, zone: new_york", "Did you mean `America/New_York`?"),
        ("size: 60", "size: 60, zone: ../x", "Give a name such as"),
        ("size: 60", "size: 7000, zone: UTC", "whole days (86400 each), or seconds that divide"),
        ("size: 60", "size: 86400, slide: 60, zone: UTC", "slide only by whole days"),
        ("by: [page]}", "by: [ms]}", "Give each input `grouping: fields, by: [page, user]`."),
        ("grouping: fields", "grouping: partial_key", "would give several partial results"),
        ("by: [page, user], ", "", "Give each input `grouping: global`."),
        (INPUT, INPUT + ", {from: more, grouping: fields, by: [user]}", "several partial results"),
        (INPUT, f"{INPUT}, {INPUT.replace('hits', 'less')}", "they must have the same fields"),
        ("tasks: 2", "fields: [a]", "a window names its own fields"),
        ("tasks: 2", "dialect: json", "a window needs the batch dialect"),
    ],
)
def test_a_mistake_is_reported_with_its_likely_fix(problems, old, new, problem):
    [found] = problems(TEXT.replace(old, new))
    assert problem in found
