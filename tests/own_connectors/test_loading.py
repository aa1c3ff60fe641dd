"""What a connector from another package gets, and what is said when one is at fault."""

import json
import os
import subprocess
import sys
import textwrap
import tomllib

import pytest
import yaml
from jsonschema import Draft7Validator

from anybolt.topology.registry import GROUP, connector, connector_names
from support import REPO, anybolt, read_jsonl, write_files

FEED = """
    from typing import Annotated, Literal
    from msgspec import Meta, Struct
    from anybolt import Connector, options_in
    from anybolt_client import Spout

    class Login(Struct):
        user: str
        secret: str = ""

    class Options(Struct):
        count: Annotated[int, Meta(ge=1, description="How many.")]
        order: Literal["up", "down"] = "up"
        login: Login | None = None
        password: str | None = None
        api_keys: list[str] = []

    def check(options, around):
        if options.order == "down" and around.has_state:
            yield "order", "cannot resume on the way down"

    class Feed(Spout):
        def initialize(self, conf, context):
            self.options = options_in(conf, Options)

        def next_tuple(self):
            self.log(f"logging in with {self.options.password} and {self.options.api_keys}")
            self.log(f"as {self.options.login}")
            for n in range(self.options.count):
                self.emit([n], tup_id=n)
            self.done()

    IT = Connector(modules={"spout": "feed"}, options=Options, check=check)
    if __name__ == "__main__":
        Feed().run()
"""
TOPOLOGY = """
    spouts:
      numbers:
        use: feed
        with: {count: 3}
        fields: [n]
    bolts:
      out: {use: write_file, with: {path: out}, inputs: [{from: numbers}]}
"""


@pytest.fixture
def package(tmp_path_factory, monkeypatch):
    """Lays a package out as pip would. Its module has its name."""
    site = tmp_path_factory.mktemp("site")
    monkeypatch.setenv("PYTHONPATH", str(site), os.pathsep)

    def package(name, code, use=None):
        about = {
            "METADATA": f"Name: {name}\nVersion: 1\n",
            "entry_points.txt": f"[{GROUP}]\n{use or name} = {name}:IT\n",
        }
        write_files(site / f"{name}-1.dist-info", about)
        write_files(site, {f"{name}.py": code})

    return package


@pytest.fixture
def command(tmp_path):
    def command(verb, text=TOPOLOGY, status=0):
        write_files(tmp_path, {"t.yaml": text})
        return anybolt(verb, "t.yaml", cwd=tmp_path, status=status).stderr

    return command


def test_ours_are_entry_points_too():
    ours = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]["entry-points"][GROUP]
    assert connector_names() == sorted(ours) and "read_file" in ours
    assert all(connector(name).modules for name in ours)


def test_it_runs_with_its_options_and_the_fields_that_the_topology_gives(
    package, command, tmp_path
):
    package("feed", FEED)
    command("run")
    assert read_jsonl(tmp_path / "out") == [{"n": 0}, {"n": 1}, {"n": 2}]


def test_the_builder_knows_it(package, tmp_path):
    package("feed", FEED)
    code = """
        from anybolt import TopologyBuilder
        builder = TopologyBuilder("t")
        builder.set_spout("numbers", use="feed", options={"count": 0}, fields=["n"])
        builder.build()
    """
    python = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(python, cwd=tmp_path, capture_output=True, text=True)
    assert "with.count: must be at least 1" in result.stderr


def test_each_mistake_in_its_options_has_its_line(package, command):
    package("feed", FEED)
    wrong = TOPOLOGY.replace("count: 3", "count: 0, ordr: up, login: {}")
    assert command("validate", wrong, status=2).splitlines()[:3] == [
        "t.yaml:4: spouts.numbers.with.count: must be at least 1, not `0`.",
        "t.yaml:4: spouts.numbers.with.login.user: is missing. Add it, as text.",
        "t.yaml:4: spouts.numbers.with.ordr: unknown key. Did you mean `order`?",
    ]
    refused = TOPOLOGY.replace("count: 3", "count: 3, order: down") + "    state: saved\n"
    assert "t.yaml:4: spouts.numbers.with.order: cannot resume" in command("validate", refused, 2)


def test_the_schema_has_its_options_whatever_else_is_installed(package):
    package("feed", FEED)
    package("rival", FEED.replace("user: str", "account: int"))  # its Structs have the same names
    package("broken", "import a_missing_driver")
    schema = json.loads(anybolt("schema").stdout)
    assert "How many." in json.dumps(schema)

    def is_valid(use, options):
        text = TOPOLOGY.replace("feed", use).replace("count: 3", options)
        return Draft7Validator(schema).is_valid(yaml.safe_load(text))

    assert is_valid("feed", "count: 1, login: {user: me}")
    assert is_valid("rival", "count: 1, login: {account: 7}")
    assert not is_valid("feed", "count: 1, login: {account: 7}")
    assert not is_valid("feed", "count: many")
    assert not is_valid("feed", "count: 1, ordr: up")


def test_options_named_like_credentials_are_secrets(package, command, tmp_path, monkeypatch):
    package("feed", FEED)
    monkeypatch.setenv("LOGIN", "open-sesame")
    text = TOPOLOGY.replace("count: 3", 'count: 1, password: "${LOGIN}", api_keys: [abracadabra]')
    text = text.replace("count: 1", "count: 1, login: {user: someone, secret: hocus-pocus}")
    text += "      spy: {script: 'env > seen; cat', mode: batch, inputs: [{from: numbers}]}\n"
    log = command("run", text)
    assert "logging in with ${LOGIN} and ['[hidden]']" in log
    assert "as Login(user='someone', secret='[hidden]')" in log
    seen = (tmp_path / "seen").read_text()
    assert "PATH=" in seen and "open-sesame" not in seen


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("from typing", "import a_missing_driver\n    from typing", "'a_missing_driver'"),
        ("from typing", "raise SystemExit('no licence')\n    from typing", "no licence"),
        ("IT = ", "IT = dict(); ", "it is not an `anybolt.Connector`"),
        ('"spout": ', '"source": ', '`modules` must map "spout" or "bolt"'),
        ("options=Options", "options=dict", "must be a subclass of msgspec.Struct"),
        ("check=check", "stateless=True", "`stateless` must be a function, not True"),
        ("user: str", "user: bytes", "the option `user` has a type that a topology cannot give"),
        ("user: str", "user: dict[int, str]", "the keys of the option `user` must be str"),
    ],
)
def test_one_that_cannot_be_loaded_is_named_with_the_cause(package, command, old, new, cause):
    package("feed", FEED.replace(old, new))
    [problem] = [it for it in command("validate", status=2).splitlines() if "t.yaml:" in it]
    assert "numbers.use: the connector `feed` of the package feed cannot be loaded" in problem
    assert cause in problem


def test_a_broken_one_harms_no_topology_that_does_not_use_it(package, command):
    package("feed", FEED)
    package("broken", "import a_missing_driver")
    command("validate")


def test_a_package_cannot_take_the_place_of_a_built_in(package, command):
    package("feed", FEED)
    package("usurper", FEED, use="write_file")
    expected = "the package anybolt and the package usurper each have a connector `write_file`"
    assert expected in command("validate", status=2)


def test_a_missing_one_is_told_from_a_misspelt_one(package, command):
    assert "install that beside anybolt" in command("validate", status=2)
    package("feeds", FEED)
    assert "Did you mean `feeds`?" in command("validate", status=2)


def test_fields_on_a_sink_get_a_warning(package, command):
    package("feed", FEED)
    text = TOPOLOGY.replace("use: write_file,", "use: write_file, fields: [n],")
    assert "since a sink emits nothing. Move it under `with`." in command("validate", text)
    text += "      more: {use: write_file, with: {path: more}, inputs: [{from: out}]}\n"
    assert "bolts.more.inputs[0]" in command("validate", text, status=2)


CRASHES_ONCE = """
    import os
    from msgspec import Struct
    from anybolt import Connector
    from anybolt_client import Bolt, Spout

    def crash_once():
        if not os.path.exists("crashed"):
            open("crashed", "w").close()
            os._exit(1)

    class Feed(Spout):
        n = 0

        def next_tuple(self):
            if self.n == 0:
                self.emit([0], tup_id=0)
                self.n = 1

        def ack(self, tup_id):
            crash_once()
            self.done()

    class Remember(Bolt):
        def process(self, tup):
            if tup.values[0] == 2:
                crash_once()

    IT = Connector(modules={"ROLE": "feed"}, options=Struct, finite=lambda options: True, MORE)
    if __name__ == "__main__":
        {"spout": Feed, "bolt": Remember}["ROLE"]().run()
"""


@pytest.mark.parametrize("state", ["", "    state: saved\n"])
def test_a_spout_with_no_position_is_not_taken_for_exact(package, command, state):
    package("feed", CRASHES_ONCE.replace("ROLE", "spout").replace("MORE", ""))
    log = command("run", TOPOLOGY.replace("{count: 3}", "{}") + state, status=3)
    assert "'numbers'" in log and "twice" in log


@pytest.mark.parametrize(("more", "status"), [("", 3), ("stateless=lambda options: True", 0)])
def test_a_bolt_may_have_lost_something_unless_it_says_otherwise(
    package, command, tmp_path, more, status
):
    package("feed", CRASHES_ONCE.replace("ROLE", "bolt").replace("MORE", more))
    write_files(tmp_path, {"in": '{"n": 1}\n{"n": 2}\n'})
    text = """
        config: {topology.max.spout.pending: 1}
        spouts: {numbers: {use: read_file, with: {path: in, format: jsonl}, fields: [n]}}
        bolts: {mine: {use: feed, inputs: [{from: numbers}]}}
    """
    log = command("run", text, status)
    assert "restarting it" in log and ("may have lost" in log) == bool(status)
