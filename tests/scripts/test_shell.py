"""Each stage of a pipeline is judged, and the shell text means what it did."""

import shlex
import shutil
import subprocess

import pytest

from anybolt.connectors.script.errors import ScriptFailedError, UnusableScriptError
from anybolt.connectors.script.modes import BatchMode, run_to_end

LINES = ["b|1", "a 2", "b|3"]

SUCCEEDING = [
    "grep nothing",
    "grep nothing | wc -l",
    "timeout 90.5 nohup grep nothing",
    "cat | LC_ALL=C /bin/grep nothing",
    "cd / && grep -q nothing && echo found",
    "if true; then grep nothing; fi",
    'while read -r l; do echo "$l" | grep a; done | cat',
    "cat | (cd /; { grep nothing; }) | wc -l",
    "yes | head -n 2",
    "false | cat || echo handled",
    "if false | true; then echo yes; else echo no; fi",
    "! echo a | grep -q b && echo absent",
    "grep -q nothing; echo $?",
    "cut -d'|' -f1 | sort # | false",
    'cut -d "|" -f1 |\n  # comment\n  cut -d\\| -f1 \\\n | sort -r\n',
    'echo "$(echo "a|b)" | tr a c)" `echo d | cat` ${unset:-e|f} $((1 | (2))) | cat',
    "while read -r l; do case $l in a*|c) echo A | cat;; (*) echo if done;; esac; done | sort",
    "for w in do1 fi; do echo $w | cat; done 2>&1 | { read -r x; echo $x; cat; } | (cat | cat)",
    "up() { tr a-z A-Z | cat; }; x=1; up | sed s/$/$x/; echo $0 $#",
    "cat <<'E' | tr a b\na | it's\nE\ncat <<-F | cat\n\tx | y\n\tF\necho end | cat",
    "set -eu; exec cat | cat >|/dev/stdout",
    "(echo later | cat) & wait",
    "echo a#b | cat; echo {} | cat",
    'while read -r l; do [ "$l" = "a 2" ] && echo "$l"; done',
    'set -e; while read -r l; do test "$l" && [ "$l" = "a 2" ] && echo "$l" | cat; done | sort',
    'while read -r l; do for x in 1; do [ "$l" = "a 2" ] && { echo "$l"; echo; }; done; done',
    'while read -r l; do [ "$l" = "a 2" ] && for x in 1; do echo "$l" | grep a; done; done',
    'while read -r l; do true || [ "$l" = "a 2" ] && echo "$l"; done',
    'while read -r l; do ! [ "$l" = "a 2" ] && echo "$l"; done',
    'while read -r l; do [ "$l" = "a 2" ] && { echo "$l"; } || :; done',
    'while read -r l; do [ "$l" = "a 2" ] && echo "$l"; done; echo $?',
    'while read -r l; do echo "$l" | grep -q a && { echo "$l"; echo | cat; }; done | cat',
    'set -e; while read -r l; do echo "$l" | grep a || true; done',
    'set -e; while read -r l; do echo "$l" | grep -q a && echo "$l"; done; echo on',
    'set -e; while read -r l; do echo "$l" | grep -q a && echo "$l"; done | cat',
    'set -e; while read -r l; do echo "$l" | grep a | cat; done; grep nothing',
    "set -e; for x in 1 2; do for y in 3; do echo | grep a && :; break 2; done; done; grep nothing",
    'while read -r l; do echo "$l" | grep a; n=$l; done <<E; echo $n\na\nb\nE',
    'while read -r l; do echo "$l" | grep a; done',
    "f() { for x in 1; do echo | grep a; return; done; }; f; grep nothing",
    'while read -r l; do if true; then [ "$l" = "a 2" ] && echo "$l"; else echo; fi; done',
    'while read -r l; do if true; then echo "$l" | grep a; else echo; fi; done | cat',
    'while read -r l; do case $l in b*) [ "$l" = "b|1" ] && echo "$l";; *) :;; esac; done',
    'f() { [ "$1" = "a 2" ] && echo "$1"; }; while read -r l; do f "$l" || echo no; f "$l"; done',
    'while read -r l; do x=$(echo "$l" | grep a) && echo "$x"; done',
    'cat | while read -r l; do ! echo "$l" | grep -q b && echo "$l"; done | cat',
    'while read -r l; do [ "$l" = "a 2" ] && echo "$l"; done && echo on',
    "if true; then grep nothing; else cat; fi",
    "f() { if [ $1 ]; then f; else grep nothing; fi; }; f 1 | cat",
]
FAILING = [
    ("sh -c 'exit 3' | cat", "`sh -c 'exit 3'` exited with status 3"),
    ("cat | sh -c 'kill -9 $$' | cat", "was killed by SIGKILL"),
    ("grep '[' | cat", "exited with status 2: grep"),
    ("grep nothing | false", "`false` exited with status 1"),
    ("false | grep nothing", "`false` exited with status 1"),
    ("grep nothing; false", "the script exited with status 1"),
    ("grep nothing || false", "the script exited with status 1"),
    ("grep -q b && false", "the script exited with status 1"),
    ("cd / && false | cat && echo on", "`false`"),
    ("cat | false; echo on", "`false`"),
    ("set -e; { false; echo on; } | cat", "exited with status 1"),
    ("{ grep nothing; false; } | cat", "exited with status 1"),
    ("{ false && grep nothing; } | cat", "exited with status 1"),
    ("{ grep nothing; } | false", "`false` exited with status 1"),
    ('set -e; while read -r l; do echo "$l" | grep b; done', "`set -e` ended a loop as `grep b`"),
    ('set -e; while read -r l; do echo "$l" | grep b; done | cat', "ended a loop"),
    ("set -e; cat | { for x in 1 2; do grep $x /dev/null; done; } | cat", "ended a loop"),
    ("set -e; for x in 1 2; do (grep $x /dev/null && echo found); done", "ended a loop"),
    ("{ grep -q nothing && echo found; false; } | cat", "exited with status 1"),
    ("{ grep -q b && false; } | cat", "exited with status 1"),
    ('while read -r l; do [ "$l" ] && false; done', "exited with status 1"),
    ('while read -r l; do [ "$l" -gt 1 ] && echo; done', "exited with status 2"),
    ("for x in 1 2; do [ $x = 1 ] || exit 1; grep $x /dev/null; done", "exited with status 1"),
    ("for x in 1 2; do [ $x = 1 ] || exit 1; [ $x = 2 ] && :; done | cat", "exited with status 1"),
    ("set -e; f() { [ $1 = 2 ] && :; }; for x in 1 2; do f $x; done", "exited with status 1"),
    ("for x in 1 2; do [ $x = 2 ] && false; done", "exited with status 1"),
    ("for x in 1; do [ $x = 2 ] && : || false; done", "exited with status 1"),
    ("[ a = b ] && cat", "exited with status 1"),
    ("exec false | cat", "exited with status 1"),
    ("f() { false | cat; }; for x in 1; do f; done; true", "`false`"),
    ("no-such-program | cat", "command not found"),
    ("sh -c 'kill -9 $PPID; exit 3' | cat", "was killed"),
]


@pytest.mark.parametrize("script", SUCCEEDING)
def test_the_output_is_the_plain_shells(start_mode, script):
    text = "".join(line + "\n" for line in LINES)
    plain = subprocess.run(["sh", "-c", script], input=text, capture_output=True, text=True)
    wrapped = start_mode(BatchMode, script).script
    with wrapped.start() as process:
        assert run_to_end(wrapped, process, text.encode()).decode() == plain.stdout


@pytest.mark.parametrize(("script", "reason"), FAILING)
def test_a_failing_stage_fails_the_script(start_mode, script, reason):
    with pytest.raises(ScriptFailedError) as failure:
        start_mode(BatchMode, script).ask(LINES)
    assert reason in str(failure.value)


JQ = "jq -R 'if . == \"a 2\" then error else . end' -r"


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
@pytest.mark.parametrize("script", [JQ, f"{JQ} | cat", shlex.split(JQ), ["sh", "-c", JQ]])
def test_an_error_in_jq_fails_the_batch_whichever_line_it_is_on(start_mode, script):
    mode = start_mode(BatchMode, script)
    for lines in (LINES, ["a 2"]):
        with pytest.raises(ScriptFailedError, match=r"jq: error .*: a 2"):
            mode.ask(lines)
    assert mode.ask(LINES[::2]).columns == [LINES[::2]]


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_a_line_that_jq_alone_refuses_is_not_retried(start_mode):
    for script, retry in (("jq .a", False), (["jq", ".a"], False), ("cat | jq .a", True)):
        for line in ("1", "{"):
            with pytest.raises(ScriptFailedError) as failure:
                start_mode(BatchMode, script).ask([line])
            assert failure.value.retry == retry


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_an_error_in_jq_that_the_script_allows_is_no_failure(start_mode):
    assert start_mode(BatchMode, f"{JQ} || true").ask(LINES).columns == [LINES[::2]]
    assert start_mode(BatchMode, JQ, success_codes=(0, 5)).ask(LINES).columns == [LINES[::2]]
    assert start_mode(BatchMode, ["sh", "-c", f"{JQ} || echo no"]).ask(["a 2"]).columns == [["no"]]


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_a_loop_may_end_with_a_test_by_jq(start_mode):
    script = 'while read -r l; do echo "$l" | jq -e ". + 1 > 2" >/dev/null && echo "$l"; done'
    mode = start_mode(BatchMode, script)
    assert mode.ask(["2", "1"]).columns == [["2"]]
    with pytest.raises(ScriptFailedError, match="jq: error"):
        mode.ask(["[]"])


@pytest.mark.parametrize("count", [2, 200_000])
def test_a_batch_is_not_done_if_some_of_it_is_left_unread(start_mode, count):
    mode = start_mode(BatchMode, 'read -r line; echo "$line"')
    with pytest.raises(ScriptFailedError, match="input unread"):
        mode.ask(["line"] * count)
    assert mode.ask(["line"]).columns == [["line"]]
    assert start_mode(BatchMode, "echo unread").ask(["line"]).columns == [["unread"]]


def test_success_codes_replace_the_defaults_of_every_stage(start_mode):
    mode = start_mode(BatchMode, "(cat; exit 3) | (cat; exit 4)", success_codes=(3, 4))
    assert mode.ask(LINES).columns == [LINES]
    with pytest.raises(ScriptFailedError, match="status 1"):
        start_mode(BatchMode, "grep nothing | cat", success_codes=(0,)).ask(LINES)


@pytest.mark.parametrize(
    ("script", "reason"),
    [("cat | 'open", "not valid for /bin/sh"), (["no-such-program"], "command not found")],
)
def test_what_cannot_run_is_refused_before_any_input(start_mode, script, reason):
    with pytest.raises(UnusableScriptError, match=reason):
        start_mode(BatchMode, script)
