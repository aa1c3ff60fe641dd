"""The options that put an existing component where its topology does."""

import json
import os
import sys

import pytest

from conformance.kit import conform
from support import anybolt

RECORDER = """
import json, os, sys
read = lambda: json.loads("".join(iter(lambda: sys.stdin.readline() or sys.exit(), "end\\n")))
handshake = read()
json.dump([handshake, os.environ["URL"], sys.argv[1]], open("heard.json", "w"))
print("connecting to", os.environ["URL"], file=sys.stderr)
"""


def test_a_component_gets_its_folder_name_fields_and_secrets_and_no_report_shows_those(tmp_path):
    (home := tmp_path / "a folder").mkdir()
    (home / "tool").write_text(f"#!{sys.executable}{RECORDER}")
    (home / "tool").chmod(0o755)
    secret = 'hunter"2 $HOME'
    options = ["--cwd", home, "--name", "price", "--secret", "PASS", "--env", "URL=db:${PASS}"]
    options += ["--conf", 'login={"as": ["${PASS}", "${HOME}"]}', "--tuple", "[1]"]
    options += ["--fields", '["a,b"]', "--output", 's=["x=y", " z"]', "--case", "H1"]
    finished, results = conform(
        tmp_path,
        "bolt",
        *options,
        command=["./tool", "${PASS}"],
        status=1,
        env=os.environ | {"PASS": secret},
    )
    handshake, url, argument = json.loads((home / "heard.json").read_text())
    assert (url, argument) == (f"db:{secret}", secret)
    assert handshake["conf"]["login"] == {"as": [secret, "${HOME}"]}
    context = handshake["context"]
    assert context["componentid"] == "price"
    assert context["source->stream->fields"] == {"source": {"default": ["a,b"]}}
    assert context["stream->outputfields"] == {"s": ["x=y", " z"]}
    assert "connecting to db:${PASS}" in str(results)
    assert "hunter" not in str(results) + finished.stdout + finished.stderr


@pytest.mark.parametrize(
    ("option", "message"),
    [
        (["--secret", "NOT_SET_HERE"], "Export NOT_SET_HERE"),
        (["--env", "NAME"], "NAME=VALUE"),
        (["--cwd", "/no/such/folder"], "is not a folder"),
    ],
)
def test_a_wrong_one_is_refused(option, message):
    assert message in anybolt("conform", "spout", *option, "--", "cat", status=2).stderr
