"""Wrapped scripts in whole topologies, under `anybolt run`."""

import re
import shlex
import subprocess
import sys
from collections import Counter

import pytest

from support import REPO, anybolt, write_files

# jq 1.6 itself breaks a character that straddles one of its reads, so the long line is ASCII.
TEXT = "\n".join(
    [
        "Où est le café ? À côté de la gare.",
        "",
        "Über den Fluß fährt eine Fähre",
        "-n C:\\new\\table\tand a tab",
        "a long line " + "la" * 500_000,
        "",
        "  日本語 and spaces  ",
        *(f"line {n % 700} añejo" for n in range(2000)),
        "end",
        "",
    ]
)
PYTHON = f"{shlex.quote(sys.executable)} -Sc "
CHANGERS = {
    "awk": "awk '{ print NF, $2 }'",
    "mawk": "mawk '{ print NF, $0 }'",
    "sed": "sed 's/[aé]/<&>/'",
    "cut": "cut -d' ' -f2-",
    "tr": "tr a-z A-Z",
    "jq": "jq -Rc '{length: length, text: .}'",
    "perl": "perl -pe 's/(\\d+)/$1 * 2/e'",
    "python": PYTHON + "'import sys\nfor l in sys.stdin: sys.stdout.write(l.swapcase())'",
}
FILTERS = {
    "awk": "awk 'NF != 3'",
    "mawk": "mawk '/a/'",
    "sed": "sed /7/d",
    "grep": "grep -v 1",
    "jq": "jq -Rr 'select(length != 13)'",
    "perl": "perl -ne 'print unless /é/'",
    "python": PYTHON + "'import sys; sys.stdout.writelines(l for l in sys.stdin if len(l) % 2)'",
}
GREP = {"grep": "grep é | cut -d' ' -f3-"}
SUITS = {
    "map": CHANGERS,
    "batch": CHANGERS | GREP,
    "each": CHANGERS | GREP,
    "filter": FILTERS,
    "stream": CHANGERS | {"grep": "grep a | sort | uniq -c"},
}
NUMBERS = [str(n) for n in range(300)]


def plain(script, text):
    environment = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
    output = subprocess.check_output(["sh", "-c", script], input=text.encode(), env=environment)
    return sorted(output.decode().split("\n")[:-1])


@pytest.mark.parametrize("mode", SUITS)
def test_the_output_equals_the_plain_pipelines(run_scripts, mode):
    text = "".join(TEXT.splitlines(keepends=True)[:8]) if mode == "each" else TEXT
    bolts = {name: {"script": s, "mode": mode, "timeout": 90} for name, s in SUITS[mode].items()}
    result = run_scripts(text, bolts)
    for name, script in SUITS[mode].items():
        expected = plain(script, text)
        assert expected and Counter(result.lines[name]) == Counter(expected), name
    assert not result.dead


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("grep -v 7", r"drops lines.*`mode: filter`"),
        ("awk '{ print } /^150$/ { print \"warning\" }'", r"adds lines.*`mode: batch`"),
    ],
)
def test_a_broken_promise_in_map_ends_the_run(run_scripts, script, message):
    result = run_scripts("\n".join(NUMBERS), {"bolt": {"script": script, "mode": "map"}}, status=1)
    assert re.search(message, result.stderr)


@pytest.mark.parametrize("mode", ["map", "batch", "filter", "each"])
def test_killing_the_script_at_random_loses_nothing(run_scripts, tmp_path, mode):
    # Eight times it kills itself, and perhaps its parent or its group, before or after it prints.
    (tmp_path / "unlucky.pl").write_text("""
        sub maybe_die {
            return if rand() > 0.1 or -s "kills" >= 8;
            open my $log, ">>", "kills"; print $log "x"; close $log;
            kill 9, ($$, -getpgrp, getppid)[rand 3]; kill 9, $$;
        }
        while (<STDIN>) { maybe_die; print; maybe_die }
    """)
    bolt = {"script": "cat | perl unlucky.pl | cat", "mode": mode}
    result = run_scripts("\n".join(NUMBERS[:100]), {"bolt": bolt})
    assert (tmp_path / "kills").read_text()
    assert result.lines["bolt"] == sorted(NUMBERS[:100])


@pytest.mark.parametrize("top", [{}, {"state": "state"}], ids=["no state", "state"])
def test_killing_the_wrapper_loses_and_repeats_nothing(run_scripts, tmp_path, top):
    (tmp_path / "fatal.pl").write_text("""
        $| = 1;
        while (<STDIN>) { print; chomp; kill 9, getppid if /^(40|250)$/ and mkdir "$ARGV[0]$_" }
    """)
    modes = ["map", "batch", "filter"]
    bolts = {m: {"script": ["perl", "fatal.pl", m], "mode": m, "batch_size": 16} for m in modes}
    result = run_scripts("\n".join(NUMBERS), bolts, **top)
    assert result.lines == dict.fromkeys(modes, sorted(NUMBERS))
    assert all((tmp_path / f"{mode}250").exists() for mode in modes)


def test_a_script_that_has_worked_waits_out_an_outage(run_scripts):
    # From its second run on it fails for any input, even none, until it has done so 50 times.
    script = """
        lines=$(cat); echo >> runs
        if ! mkdir once 2>/dev/null && [ $(wc -l < runs) -le 50 ]; then exit 9; fi
        echo "$lines"
    """
    bolts = {"bolt": {"script": script, "mode": "each"}}
    result = run_scripts("\n".join(NUMBERS[:25]), bolts)
    assert (result.lines["bolt"], result.dead) == (sorted(NUMBERS[:25]), [])


@pytest.mark.parametrize("count", [5, 30, 300])
def test_a_script_that_fails_for_every_line_ends_the_run(run_scripts, count):
    bolts = {"bolt": {"script": ["false", "{line}"], "mode": "each"}}
    config = {"topology.max.retries": 1, "topology.max.outage.secs": 0.5 if count == 30 else 600}
    result = run_scripts("\n".join(NUMBERS[:count]), bolts, status=1, config=config)
    # Thirty are enough for an outage, and on a slow machine its limit comes first.
    is_outage = count == 30 and "an outage has lasted" in result.stderr
    assert "failed for all" in result.stderr or is_outage


def test_a_line_that_always_fails_is_a_dead_letter_with_the_scripts_own_words(run_scripts):
    bolt = {"script": "perl -pe 'die qq(unlucky\\n) if /^13$/' | cat", "mode": "batch"}
    config = {"topology.max.retries": 1}
    result = run_scripts("\n".join(NUMBERS), {"bolt": bolt}, config=config, status=1)
    assert set(result.lines["bolt"]) == set(NUMBERS) - {"13"}, result.stderr
    (dead,) = result.dead
    assert dead["tuple"] == ["13"] and "unlucky" in dead["reason"]
    assert "stderr: unlucky" in result.stderr


def test_a_script_that_starts_slowly_gets_large_batches(run_scripts):
    bolt = {"script": "sleep 0.3; wc -l", "mode": "batch", "per_batch": True, "timeout": 600}
    sizes = list(map(int, run_scripts("x\n" * 5000, {"bolt": bolt}).lines["bolt"]))
    assert sum(sizes) == 5000 and len(sizes) < 250


def test_a_slow_script_outlasts_the_hosts_timeouts(run_scripts, tmp_path):
    slow = 'while read -r l; do [ "$l" = b ] && sleep 6; echo "$l"; done'
    bolts = {mode: {"script": slow, "mode": mode, "timeout": 90} for mode in ("map", "batch")}
    bolts["stream"] = {"script": "sort | (read -r l; sleep 6; echo $l; cat)", "mode": "stream"}
    config = {"topology.message.timeout.secs": 4, "topology.subprocess.timeout.secs": 4}
    result = run_scripts("a\nb\nc\nd\ne\n", bolts, config=config)
    assert result.lines == {mode: list("abcde") for mode in bolts}


def test_losing_a_stream_scripts_state_shows_in_the_exit_status(run_scripts):
    script = "if mkdir crashed; then read -r a; read -r b; kill -9 $$; fi; cat"
    config = {"topology.max.spout.pending": 1}  # so the first line is acked before it dies
    bolts = {"bolt": {"script": script, "mode": "stream"}}
    result = run_scripts("a\nb\n", bolts, status=None, config=config)
    assert result.returncode in (1, 3) and "killed by SIGKILL" in result.stderr


def test_a_stream_scripts_output_is_retried_when_a_later_bolt_fails(tmp_path):
    topology = """
        name: retried
        spouts:
          numbers: {script: seq 3}
        bolts:
          total: {script: wc -l, mode: stream, inputs: [{from: numbers}]}
          flaky: {script: 'mkdir once && exit 1; cat', mode: each, inputs: [{from: total}]}
          print: {use: write_file, with: {path: "-", format: text}, inputs: [{from: flaky}]}
    """
    write_files(tmp_path, {"t.yaml": topology})
    assert anybolt("run", "t.yaml", cwd=tmp_path).stdout.split() == ["3"]


def test_a_stream_script_that_can_never_work_ends_the_run(run_scripts):
    result = run_scripts("a\n", {"bolt": {"script": "sed s/a", "mode": "stream"}}, status=1)
    assert "unterminated" in result.stderr


def test_fields_pass_through_tsv_and_are_kept(run_scripts):
    spout = {
        "script": ["cat", "input.txt"],
        "stdout": "json",
        "fields": ["id", "note"],
    }
    text = '\ufeff{"id": 1, "note": "a\\tb\\nc"}\r\n\r\nnot JSON\r\n{"id": 2, "note": "-x"}'
    bolts = {
        "both": {"script": "cut -f2", "mode": "map", "keep": ["id"], "fields": ["note"]},
        "each": {"script": ["echo", "n{id}"], "mode": "each", "keep": ["note"]},
    }
    result = run_scripts(text, bolts, spout=spout, status=1)
    assert result.rows == {
        "both": [{"id": 1, "note": "a\tb\nc"}, {"id": 2, "note": "-x"}],
        "each": [{"note": "a\tb\nc", "line": "n1"}, {"note": "-x", "line": "n2"}],
    }
    assert [dead["tuple"] for dead in result.dead] == [["not JSON"]]


@pytest.mark.parametrize("victim", ["$$", "$PPID $$"], ids=["script", "wrapper"])
def test_a_spout_that_is_killed_runs_again_and_is_named_with_status_3(run_scripts, victim):
    wait = "until grep -qs 149 source.jsonl; do sleep 0.01; done"
    script = (
        f"seq 0 149; if mkdir once; then {wait}; printf half; kill -9 {victim}; fi; seq 150 299"
    )
    result = run_scripts("", {}, spout={"script": script}, status=3)
    assert sorted(result.lines["source"]) == sorted(NUMBERS + NUMBERS[:150])
    assert "spout 'source' ran again" in result.stderr.partition("ended with status 3")[2]


def test_a_spout_that_is_killed_before_its_first_line_repeats_nothing(run_scripts):
    script = "if mkdir once; then kill -9 $$; fi; echo a"
    assert run_scripts("", {}, spout={"script": script}).lines["source"] == ["a"]


def test_a_spout_that_is_always_killed_gets_five_runs(run_scripts, tmp_path):
    script = "echo run >> runs; cat runs; kill -9 $$"
    assert "SIGKILL" in run_scripts("", {}, spout={"script": script}, status=1).stderr
    assert (tmp_path / "runs").read_text().count("run") == 5


def test_with_state_the_lines_that_a_killed_spout_repeats_are_reported(run_scripts):
    script = "seq 0 149; if mkdir once; then kill -9 $$; fi; seq 150 299"
    result = run_scripts("", {}, spout={"script": script}, status=3, state="state")
    assert set(result.lines["source"]) == set(NUMBERS)
    assert "killed by SIGKILL" in result.stderr
    assert re.search(rf"\b{len(result.lines['source']) - len(NUMBERS)}\b", result.stderr)


def test_a_spout_that_fails_ends_the_run_after_what_it_printed(run_scripts):
    result = run_scripts("a\n", {}, spout={"script": "cat input.txt missing | cat"}, status=1)
    assert result.lines["source"] == ["a"] and "missing" in result.stderr


def test_the_access_log_example_prints_the_report_in_its_readme():
    folder = REPO / "examples" / "access_log"
    report = anybolt("run", folder / "topology.yaml").stdout
    assert f"```\n{report}```" in (folder / "README.md").read_text()
    home_visits = (folder / "access.log").read_text().count('"GET / ')
    assert f"Top pages\n{home_visits:10}  /\n" in report
