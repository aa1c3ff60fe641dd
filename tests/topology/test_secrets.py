"""What is a secret, and who is given it, in YAML, Flux and TopologyBuilder."""

import os
import subprocess
import sys

import pytest

from anybolt import TopologyBuilder, TopologyError
from anybolt.topology.secrets import mask_for
from anybolt.worker.launch import launch_for

VALUE = "made-up-0123456789"
SPOUT = "org.apache.storm.flux.wrappers.spouts.FluxShellSpout"


def inheritors(topology, name, scratch):
    components = topology.components.values()
    return {it.name for it in components if name in launch_for(topology, it, scratch).env}


def two_spouts(keys, top=""):
    return f"{top}\nspouts: {{a: {{{keys}}}, b: {{command: cat}}}}"


@pytest.mark.parametrize(
    ("name", "is_secret"),
    [
        *[(it, True) for it in ("API_KEY", "apiKey", "APIKey", "KEY", "key2", "x_token_y")],
        *[(it, True) for it in ("ClientSecret", "DB_PASSWORD", "PGPASSWORD")],
        *[(it, True) for it in ("APIKEY", "OPENAI_APIKEY", "API_KEYS", "AUTHTOKEN", "DB_PASSWD")],
        *[(it, False) for it in ("MONKEY", "KEYBOARD", "TOKENIZER", "secretary", "MAX_TOKENS")],
    ],
)
def test_a_word_of_its_name_makes_a_secret(load, folder, monkeypatch, name, is_secret):
    monkeypatch.setenv(name, VALUE)
    topology = load(two_spouts(f'command: [cat, "${{{name}}}"]'))
    assert inheritors(topology, name, folder) == ({"a"} if is_secret else {"a", "b"})
    assert mask_for(topology.secrets)(VALUE) == (f"${{{name}}}" if is_secret else VALUE)


@pytest.mark.parametrize("name", ["KEY", "SORT_KEY"])
def test_a_short_value_is_masked_only_as_a_whole_word(load, monkeypatch, name):
    monkeypatch.setenv(name, "user")
    mask = mask_for(load(two_spouts("command: cat")).secrets)
    assert mask("no user among users") == f"no ${{{name}}} among users"


def test_the_default_of_a_secret_is_masked_too(load):
    topology = load(two_spouts(f'command: [cat, "${{MY_TOKEN:-{VALUE}}}", "${{MY_PLACE:-home}}"]'))
    assert mask_for(topology.secrets)(f"{VALUE} home") == "${MY_TOKEN} home"


def test_a_listed_variable_in_each_format(load, folder, monkeypatch):
    monkeypatch.setenv("DSN", VALUE)
    builder = TopologyBuilder("t", secrets=["DSN"], directory=folder)
    builder.set_spout("a", command="cat", config={"url": f"x/{os.environ['DSN']}"})
    builder.set_spout("b", command="cat")
    flux = f"""
        secrets: [DSN]
        spouts:
          - id: a
            className: {SPOUT}
            constructorArgs: [[cat]]
            configMethods: [{{name: setEnv, args: [{{URL: "${{ENV-DSN}}"}}]}}]
          - {{id: b, className: {SPOUT}, constructorArgs: [[cat]]}}
    """
    ours = two_spouts('command: cat, env: {URL: "${DSN}"}', "secrets: [DSN]")
    for topology in (load(ours), load(flux), builder.build()):
        assert inheritors(topology, "DSN", folder) == {"a"}
        with monkeypatch.context() as elsewhere:  # as on a node of a cluster
            elsewhere.delenv("DSN")
            assert mask_for(topology.secrets)(VALUE) == "${DSN}"


def test_a_secret_that_is_given_to_none_or_to_all_is_masked_and_taken_from_none(
    load, folder, monkeypatch
):
    monkeypatch.setenv("API_KEY", VALUE)
    unnamed = load(two_spouts("command: cat"))
    assert VALUE not in repr(unnamed)  # or it would travel to a cluster
    shared = two_spouts('command: [cat, "${API_KEY}"]', 'config: {key: "${API_KEY}"}')
    for topology in (unnamed, load(shared)):
        assert inheritors(topology, "API_KEY", folder) == {"a", "b"}
        assert mask_for(topology.secrets)(VALUE) == "${API_KEY}"


def test_a_script_that_names_a_secret_keeps_it(load, folder, monkeypatch):
    monkeypatch.setenv("API_KEY", VALUE)
    topology = load("""
        spouts:
          given: {command: cat, env: {K: "${API_KEY}"}}
          script: {script: echo $API_KEY}
          shell: {command: [sh, -c, "echo $${API_KEY}"]}
          other: {script: echo $API_KEYS}
    """)
    assert inheritors(topology, "API_KEY", folder) == {"given", "script", "shell"}


def test_values_that_are_written_out(load):
    topology = load("""
        config: {topology.environment: {ALL_TOKEN: first-value}}
        spouts:
          a: {command: cat, env: {DB_PASSWORD: second-value, COLOUR: third-value}}
          k:
            use: read_kafka
            with: {brokers: b, topics: t, group: g, settings: {sasl.password: fourth-value}}
    """)
    shown = mask_for(topology.secrets)("first-value second-value third-value fourth-value")
    assert shown == "${ALL_TOKEN} ${DB_PASSWORD} third-value [hidden]"


def test_validation_shows_no_secret(problems, folder, monkeypatch):
    monkeypatch.setenv("API_KEY", VALUE)
    found = problems(two_spouts('command: "${API_KEY}", cwd: "."'))
    found += problems(
        f'spouts: [{{id: a, className: {SPOUT}, constructorArgs: [["${{ENV-API_KEY}}"]]}}]'
    )
    builder = TopologyBuilder("t", directory=folder)
    builder.set_spout("a", command="cat", parallelism="x" * 45 + VALUE)
    with pytest.raises(TopologyError) as caught:
        builder.build()
    found.append(str(caught.value))
    assert len(found) == 3 and all("${API_KEY}" in it and "made-up" not in it for it in found)


def test_the_advice_for_an_unset_secret_is_whole(problems):
    [problem] = problems(two_spouts('command: cat, env: {KEY: "${UNSET_KEY}"}'))
    assert "${UNSET_KEY:-value}" in problem


def test_a_secret_in_a_script_that_no_shell_reads_is_refused(load, problems):
    [problem] = problems(two_spouts('script: [echo, "Bearer ${API_KEY}"]'))
    assert "as text" in problem and "[sh, -c," in problem
    load(two_spouts("""script: [sh, -c, 'echo "Bearer ${API_KEY}"']"""))
    load(two_spouts('script: [echo, "${name}"]'))


def test_mistakes_with_secrets(load, problems, monkeypatch):
    monkeypatch.setenv("API_KEY", VALUE)
    [problem] = problems(two_spouts("command: cat", 'secrets: ["${API_KEY}"]'))
    assert "name alone" in problem and VALUE not in problem
    [problem] = problems(two_spouts("command: cat", "name: job-${API_KEY}"))
    assert "would show the secret API_KEY" in problem
    [warning] = load(two_spouts("command: cat", "secrets: [API_KEY, DATABSE_URL]")).warnings
    assert "secrets[1]" in warning and "misspelt" in warning


@pytest.mark.parametrize("module", ["hosting.worker_main", "discovery"])
def test_workers_and_viewers_start_without_the_yaml_reader(module):
    code = f"import sys, anybolt.cluster.{module}; print(*sys.modules)"
    assert "yaml" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
