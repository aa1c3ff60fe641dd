"""`anybolt import flux` writes a file that means what the Flux file means."""

import json
import random
import re

import pytest
import yaml
from msgspec.structs import replace

from anybolt.topology.flux import FIELDS_CLASS, LOG_CLASS, PARTIAL_KEY_CLASS, SHELL_CLASSES
from anybolt.topology.flux_export import export_file
from anybolt.topology.flux_import import import_flux
from anybolt.topology.loader import load_topology
from anybolt.topology.problems import TopologyError
from support import anybolt, write_files

SPOUT, BOLT = SHELL_CLASSES.values()
SECRET = "hunter2-hunter2"
ENVIRONMENTS = [
    {"TEXT": "one two", "NUMBER": "2", "ANY": "7", "API_KEY": SECRET},
    {"TEXT": "drei", "NUMBER": "3", "ANY": "no", "API_KEY": SECRET[::-1]},
]
NAMES = ["a", "no", "1.10", "007", "null", "é 字", "a: b", "#x", "it's", "<<", "-", "script"]
# These are YAML, with and without quotes.
CONSTANTS = ["1.10", "no", "007", "1e3", '"5"', "x y", "é", '"a\\nb"', "$HOME", "${HOME}", "$${X}"]
VARIABLES = ["${ENV-TEXT}", '"${ENV-ANY}"', "${ENV-ANY}", "${ENV-NUMBER}0", "a${ENV-API_KEY}"]
VARIABLES += ['"${ENV-TEXT} ${X:-y} ${ENV-NUMBER}"']


def random_flux(rng):
    """Each `<n>` stands for YAML that is put in as it is."""
    raw = []

    def written(*choices):
        raw.append(rng.choice(choices))
        return f"<{len(raw) - 1}>"

    def text():
        return written(*CONSTANTS, *VARIABLES)

    def value():
        return rng.choice([text(), text(), [text(), {"script": text()}], {}, True, 2.5])

    def some(items, least=0):
        return rng.sample(items, rng.randint(least, min(3, len(items))))

    def vertex(name, class_name):
        counts = [{}, {"parallelism": 3}, {"parallelism": 3, "numTasks": 2}, {"numTasks": 4}]
        number = written("${ENV-NUMBER}")
        counts += [{"parallelism": number}, {"parallelism": 2, "numTasks": number}]
        entry = {"id": name, "className": class_name} | rng.choice(counts)
        if class_name == LOG_CLASS:
            return entry
        own = {it: some(NAMES, 1) for it in ["default", *some(NAMES)]}
        streams.extend((name, *it) for it in own.items())
        command = rng.choice([["sh", "run.sh"], ["cat"]]) + [text() for _ in some(NAMES)]
        calls = [("setNamedStream", list(it)) for it in own.items() if it[0] != "default"]
        calls += [("addComponentConfig", [it, value()]) for it in some(NAMES)]
        calls += some([("setEnv", [{"A": text(), "B": text()}])])
        return entry | {
            "constructorArgs": [command, own["default"]],
            "configMethods": [{"name": name, "args": args} for name, args in calls],
        }

    def grouping(fields):
        kind = rng.choice(["SHUFFLE", "FIELDS", "ALL", "GLOBAL", "NONE", "CUSTOM"])
        if kind != "CUSTOM":
            return {"type": kind, "args": some(fields) if kind == "FIELDS" else []}
        key = f"key{len(beans)}"
        beans.append({"id": key, "className": FIELDS_CLASS, "constructorArgs": [some(fields, 1)]})
        custom = {"className": PARTIAL_KEY_CLASS, "constructorArgs": [{"ref": key}]}
        return {"type": kind, "customClass": custom}

    streams, beans, bolts, edges = [], [], [], []
    first, *others = rng.sample(NAMES, rng.randint(2, 5))
    spouts = [vertex(first, SPOUT)]
    for name in others:
        for source, stream, fields in some(streams, 1):
            how = grouping(fields) | {"streamId": stream}
            edges.append({"from": source, "to": name, "grouping": how})
        bolts.append(vertex(name, rng.choice([BOLT, BOLT, LOG_CLASS])))
    settings = [
        ("topology.workers", written("2", "${ENV-NUMBER}")),
        ("topology.enable.message.timeouts", written("no", "true")),
        ("topology.environment", {"SHARED": text()}),
    ]
    config = {it: value() for it in some(NAMES)} | dict(some(settings))
    flux = {"config": config, "components": beans, "spouts": spouts, "bolts": bolts}
    flux |= {"streams": edges} | rng.choice([{}, {"name": "n"}, {"name": written("${ENV-TEXT}")}])
    return re.sub(r"<(\d+)>", lambda it: raw[int(it[1])], yaml.safe_dump(flux, sort_keys=False))


def meaning(path):
    """What a run does, wherever the file stands."""
    topology = load_topology(path)
    components = {
        name: replace(it, cwd=None if it.use else (path.parent / it.cwd).resolve())
        for name, it in topology.components.items()
    }
    unplaced = {"directory": "", "file": None, "flux_file": None, "warnings": ()}
    same = replace(topology, components=components, **unplaced)
    return same, repr(topology.config)  # the text tells 1 from true


@pytest.fixture
def use(monkeypatch):
    return lambda environment: [monkeypatch.setenv(*it) for it in environment.items()]


@pytest.fixture
def imported(tmp_path):
    def imported(source, output="own.yaml"):
        (tmp_path / output).parent.mkdir(exist_ok=True)
        result = import_flux(tmp_path / source, (tmp_path / output).parent.resolve())
        (tmp_path / output).write_text(result.text, encoding="utf-8")
        return tmp_path / output

    return imported


@pytest.mark.parametrize("seed", range(40))
def test_a_random_file_means_the_same_whatever_its_variables_hold(tmp_path, use, imported, seed):
    rng = random.Random(seed)
    source = tmp_path / "resources/my.flux.yaml"
    write_files(tmp_path, {source: random_flux(rng), "multilang/resources/run.sh": ""})
    use(ENVIRONMENTS[0])
    own = imported(source, rng.choice(["own.yaml", "resources/own.yaml", "far ${X}/own.yaml"]))
    assert SECRET not in own.read_text() and "one two" not in own.read_text()
    for environment in ENVIRONMENTS:
        use(environment)
        assert meaning(own) == meaning(source)


@pytest.mark.parametrize("seed", range(40, 60))
def test_import_export_and_import_again(tmp_path, use, imported, seed):
    write_files(tmp_path, {"flux.yaml": random_flux(random.Random(seed)), "run.sh": ""})
    use(ENVIRONMENTS[0])
    export = export_file(imported("flux.yaml"))
    assert export.obstacles == [] and SECRET not in export.text
    (tmp_path / "back.yaml").write_text(export.text)
    again = imported("back.yaml", "again.yaml")
    for environment in ENVIRONMENTS:
        use(environment)
        assert meaning(again) == meaning(tmp_path / "back.yaml") == meaning(tmp_path / "flux.yaml")


def flux(spout=None, grouping=None, **top):
    spout = {"id": "s", "className": SPOUT, "constructorArgs": [["cat"], ["n"]]} | (spout or {})
    stream = {"from": "s", "to": "out", "grouping": grouping or {"type": "SHUFFLE"}}
    bolts = [{"id": "out", "className": LOG_CLASS}]
    return json.dumps({"spouts": [spout], "bolts": bolts, "streams": [stream], **top})


def test_the_command_writes_what_a_person_would_and_replaces_nothing(tmp_path):
    spout = {"constructorArgs": [["sh", "s.sh", "${ENV-UNSET_HERE}"], ["größe"]], "parallelism": 1}
    files = {"pom.xml": "", "src/main/multilang/resources/s.sh": ""}
    write_files(
        tmp_path, files | {"src/main/resources/t.yaml": flux(spout, config={"a": "${a.b}"})}
    )
    command = ("import", "flux", "src/main/resources/t.yaml")
    result = anybolt(*command, cwd=tmp_path)
    assert "anybolt run t.anybolt.yaml" in result.stdout
    assert "${a.b} is now the environment variable A_B" in result.stderr
    assert "set A_B, UNSET_HERE for the run" in result.stderr
    output = tmp_path / "t.anybolt.yaml"
    assert output.read_text().splitlines() == [
        "# Imported from src/main/resources/t.yaml.",
        "name: t",
        "config:",
        '  a: "${A_B}"',
        "spouts:",
        "  s:",
        '    command: [sh, s.sh, "${UNSET_HERE}"]',
        "    cwd: src/main/multilang/resources",
        '    fields: ["größe"]',
        "bolts:",
        "  out:",
        "    use: log",
        "    inputs:",
        "      - from: s",
    ]
    output.write_text("mine")
    assert "--force" in anybolt(*command, cwd=tmp_path, status=2).stderr
    assert output.read_text() == "mine"


def test_java_leaves_a_gap_that_the_advice_fills(tmp_path):
    spout = {"className": "org.apache.storm.hdfs.spout.HdfsSpout"}
    grouping = {"type": "CUSTOM", "customClass": {"className": "a.ByLength"}}
    write_files(tmp_path, {"t.yaml": flux(spout, grouping), "in": "", "g.py": "class G: ..."})
    said = anybolt("import", "flux", "t.yaml", "-o", "own.yaml", cwd=tmp_path, status=1).stderr
    assert "spouts.s: has nothing to run" in said and "`custom` needs a class" in said
    text = (tmp_path / "own.yaml").read_text()
    for words in ("HdfsSpout", "`use: read_file`", "a.ByLength"):
        assert words in text and words in said
    text = text.replace("s: {}", "s: {use: read_file, with: {path: in}}") + "        class: g.py:G"
    (tmp_path / "own.yaml").write_text(text)
    assert load_topology(tmp_path / "own.yaml").components["out"].inputs[0].source == "s"


def test_a_variable_that_picks_an_include_is_settled_by_the_import(tmp_path, monkeypatch):
    includes = [{"file": "${ENV-STAGE}.yaml"}]
    write_files(tmp_path, {"t.yaml": flux(includes=includes), "dev.yaml": "config: {a: 1}"})
    monkeypatch.delenv("STAGE", raising=False)
    with pytest.raises(TopologyError, match=r"STAGE cannot stay a variable here\. Set it"):
        import_flux(tmp_path / "t.yaml", tmp_path)
    monkeypatch.setenv("STAGE", "dev")
    result = import_flux(tmp_path / "t.yaml", tmp_path)
    assert yaml.safe_load(result.text)["config"] == {"a": 1}
    assert ["STAGE cannot stay a variable" in it for it in result.notes] == [True]


@pytest.mark.parametrize(
    "text",
    [
        flux({"configMethods": [{"name": "addComponentConfig", "args": ["${ENV-API_KEY}", 1]}]}),
        flux(grouping={"type": "SHUFFLE", "streamId": "${ENV-API_KEY}"}),
        flux(grouping={"type": "SHUFFLE", "streamId": "${ENV-PLAIN}"}, secrets=["PLAIN"]),
    ],
)
def test_a_secret_that_cannot_stay_a_variable_is_refused(tmp_path, use, text):
    use({"API_KEY": SECRET, "PLAIN": SECRET})
    write_files(tmp_path, {"t.yaml": text})
    with pytest.raises(TopologyError, match=r"the secret \w+ cannot stay a variable") as caught:
        import_flux(tmp_path / "t.yaml", tmp_path)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("spouts: {s: {command: cat}}", "is not Flux"),
        (flux({"parallelism": "many"}), "must be a whole number"),
        (flux(workerHooks=[{"className": "a.Hook"}]), "a.Hook is Java"),
        (flux(config={"x": "${a.b}", "y": "${ENV-A_B}"}), "and ${a.b} would share A_B"),
        (flux(config={"price": "$${ENV-HOME}"}), "`$` before a variable"),
    ],
)
def test_what_cannot_be_imported_is_named(tmp_path, text, words):
    write_files(tmp_path, {"t.yaml": text})
    with pytest.raises(TopologyError, match=re.escape(words)):
        import_flux(tmp_path / "t.yaml", tmp_path)
