"""The modes, on real processes and with no host."""

import os
import subprocess
import sys

import pytest

from anybolt.connectors.script import map_mode
from anybolt.connectors.script.errors import (
    ScriptFailedError,
    ScriptLostError,
    UnusableScriptError,
)
from anybolt.connectors.script.map_mode import MapMode
from anybolt.connectors.script.modes import BatchMode, EachMode, FilterMode
from anybolt.connectors.script.stream_mode import StreamMode
from support import wait_until

LONG = "é" + "x" * 1_000_000
UPPERCASERS = [
    "sed 's/a/A/'",
    "tr a A | cut -f1",
    "grep '' | perl -pe 's/a/A/' | cat",
    "mawk '{ sub(/a/, \"A\"); print }'",
    ["mawk", '{ sub(/a/, "A"); print }'],
    """jq -Rr 'split("a") | join("A")'""",
    [sys.executable, "-Sc", "import sys\nfor l in sys.stdin: sys.stdout.write(l.replace('a','A'))"],
]


@pytest.fixture
def impatient(monkeypatch):
    """Closes a silent script's input soon."""
    monkeypatch.setattr(map_mode, "_PATIENCE_SECS", 0.05)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


@pytest.mark.parametrize("script", UPPERCASERS, ids=lambda script: str(script)[:12])
def test_common_tools_answer_while_their_input_stays_open(start_mode, script):
    mode = start_mode(MapMode, script, timeout=60)
    for lines in (["a"], ["", "a" + LONG, "a\r"], ["a"] * 20_000):
        assert mode.ask(lines).columns == [[line.replace("a", "A") for line in lines]]
    mode.finish()
    assert mode.logs == []


def test_a_terminal_adds_no_colour_or_carriage_return_and_cuts_no_line(start_mode):
    mode = start_mode(MapMode, "test -t 1 && jq -R .", terminal=True, timeout=60)
    assert mode.ask(["a", LONG]).columns == [['"a"', f'"{LONG}"']]
    mode.finish()


def test_map_tells_a_dropped_line_from_buffering(start_mode, impatient):
    with pytest.raises(UnusableScriptError, match=r"drops lines: it answered 1 of 2.*mode: filter"):
        start_mode(MapMode, "grep a").ask(["a", "b"])


@pytest.mark.parametrize("start_ahead", [None, True])
def test_only_on_request_does_a_script_start_before_its_batch(start_mode, tmp_path, start_ahead):
    (starts := tmp_path / "starts").touch()
    options = {"start_ahead": True} if start_ahead else {}
    mode = start_mode(BatchMode, f"echo $$ >>{starts}; sleep 0.1; cat", **options)
    assert mode.ask(["a"]).columns == [["a"]]
    wait_until(lambda: len(starts.read_text().split()) == (2 if start_ahead else 1), 10)


def test_map_says_what_to_do_about_a_script_that_buffers(start_mode, impatient):
    mode = start_mode(MapMode, "sort")
    with pytest.raises(UnusableScriptError, match=r"buffers.*mode: batch"):
        mode.ask(["b", "a"])


def test_map_takes_a_slow_script_for_neither(start_mode, impatient):
    mode = start_mode(MapMode, 'while read -r l; do sleep 3; echo "$l"; done')
    assert mode.ask(["a"]).columns == [["a"]]
    assert "only slow" in mode.logs[0]


@pytest.mark.parametrize("script", ["sed p", "echo header; cat", "cat; echo total"])
def test_map_finds_an_extra_line_by_the_end_at_the_latest(start_mode, script):
    mode = start_mode(MapMode, script, timeout=60)
    with pytest.raises(UnusableScriptError, match=r"adds lines.*mode: batch"):
        mode.ask(["a"])
        mode.ask(["b"])
        mode.finish()


def test_map_does_not_restart_a_script_that_stops_early(start_mode):
    mode = start_mode(MapMode, "sed 2q", timeout=60)
    with pytest.raises(UnusableScriptError, match="exited after answering 2 line"):
        mode.ask(["a", "b"])
        mode.ask(["c"])


def test_map_notices_a_crashed_stage_and_starts_again(start_mode):
    mode = start_mode(MapMode, "cat | perl -pe 'die if /bad/' | cat", timeout=60)
    with pytest.raises(ScriptFailedError, match=r"`perl.*Died"):
        mode.ask(["a", "bad"])
    assert mode.ask(["b"]).columns == [["b"]]


def test_a_marker_ends_a_reply_of_any_length(start_mode):
    script = "awk '{ for (i = 1; i <= NF; i++) print $i; print \".\" }'"
    result = start_mode(MapMode, script, marker=".", timeout=60).ask(["a b", "", "c"])
    assert (result.columns, result.parents) == ([["a", "b", "c"]], [0, 0, 2])


def test_in_map_an_unreadable_reply_costs_only_its_own_input(start_mode):
    result = start_mode(MapMode, "cut -b1", timeout=60).ask(["a", "é", "c"])
    assert (result.columns, result.parents, list(result.refused)) == ([["a", "c"]], [0, 2], [1])


def test_another_encoding_applies_both_ways(start_mode):
    assert start_mode(BatchMode, "grep a | cut -b1", encoding="latin-1").ask(["éa"]).columns == [
        ["é"]
    ]


def test_the_callers_locale_does_not_reach_the_script(start_mode, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    assert start_mode(BatchMode, "sed s/./x/").ask(["é"]).columns == [["x"]]


def test_head_may_close_its_input_early(start_mode):
    assert start_mode(BatchMode, "cat | head -c 2").ask([LONG]).columns == [["é"]]


def test_the_last_line_needs_no_newline(start_mode):
    assert start_mode(BatchMode, "printf 'a\\n\\nb'").ask(["x"]).columns == [["a", "", "b"]]


def test_a_filter_names_the_inputs_that_pass(start_mode):
    assert start_mode(FilterMode, "grep -v b").ask(["a", "b", "", "a"]).parents == [0, 2, 3]


def test_a_flood_on_stdout_is_cut_off(start_mode):
    with pytest.raises(ScriptFailedError, match="printed over 2000 bytes"):
        start_mode(BatchMode, "yes", max_line_bytes=1000).ask(["a"])


def test_a_flood_on_stderr_is_neither_a_reply_nor_a_blockage(start_mode):
    mode = start_mode(BatchMode, "seq 200000 >&2; cat")
    assert mode.ask(["a"]).columns == [["a"]]
    assert mode.logs[0] == "stderr: 1" and any("too fast to log" in line for line in mode.logs)


@pytest.mark.parametrize("mode_class", [BatchMode, MapMode])
def test_a_hung_script_times_out(start_mode, mode_class):
    with pytest.raises(ScriptFailedError, match="raise `timeout`"):
        start_mode(mode_class, "sleep 600", timeout=0.1).ask(["a"])


def test_what_a_script_started_ends_with_it(start_mode):
    mode = start_mode(EachMode, "(trap '' TERM; sleep 600) >/dev/null & echo $!")
    ((pid,),) = mode.ask(["a"]).columns
    wait_until(lambda: not is_running(pid))


def test_output_from_a_background_job_is_waited_for(start_mode):
    assert start_mode(EachMode, "(sleep 0.2; echo late) &").ask(["a"]).columns == [["late"]]


@pytest.mark.parametrize("value", ["$(echo no); `x` 'q' \"*\"", "two words", "{line}", ""])
def test_an_argument_reaches_the_script_as_it_is(start_mode, value):
    mode = start_mode(EachMode, ["printf", "[%s]\\n", "{line}", "{{line}}={line}"])
    assert mode.ask([value]).columns == [[f"[{value}]", f"[{{line}}={value}]"]]


@pytest.mark.parametrize(("value", "cause"), [("--help", "allow_dash"), ("a\0b", "NUL")])
def test_an_unsafe_argument_fails_for_good(start_mode, value, cause):
    with pytest.raises(ScriptFailedError, match=cause) as failure:
        start_mode(EachMode, ["basename", "{line}"]).ask([value])
    assert not failure.value.retry


def test_the_user_can_allow_a_leading_dash(start_mode):
    assert start_mode(EachMode, ["basename", "--", "{line}"]).ask(["-x"]).columns == [["-x"]]
    assert start_mode(EachMode, ["echo", "{line}"], allow_dash=True).ask(["-5"]).columns == [["-5"]]


def test_stream_emits_as_it_goes_and_at_the_end(start_mode):
    emitted = []
    script = "mawk '{ print NR } END { printf \"all\" }'"
    mode = start_mode(StreamMode, script, lambda columns: emitted.extend(columns[0]))
    mode.ask(["a", LONG])
    wait_until(lambda: mode.idle(None) or emitted == ["1", "2"])
    mode.finish()
    assert emitted == ["1", "2", "all"]


def test_mawk_keeps_its_record_separator(start_mode):
    emitted = []
    script = "mawk -v RS= 'END { print NR }'"
    mode = start_mode(StreamMode, script, lambda columns: emitted.extend(columns[0]))
    mode.ask(["a", "b", "", "c"])
    mode.finish()
    assert emitted == ["2"]


@pytest.mark.parametrize(
    ("code", "error"), [("exit 3", UnusableScriptError), ("kill 9, $$", ScriptLostError)]
)
def test_a_crash_in_stream_mode_is_never_hidden(start_mode, code, error):
    mode = start_mode(StreamMode, f"perl -ne '{code}' | sort", lambda columns: None)
    with pytest.raises(error, match="`perl"):
        mode.ask(["a"])
        wait_until(lambda: mode.idle(None))


def test_no_descriptor_is_left_open(start_mode):
    mode = start_mode(BatchMode, "grep -v bad | perl -pe 'die if /worse/'")
    before = len(os.listdir("/dev/fd"))
    mode.ask(["bad"])
    with pytest.raises(ScriptFailedError):
        mode.ask(["worse"])
    assert len(os.listdir("/dev/fd")) == before
