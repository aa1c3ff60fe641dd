"""Values cross the shell client unchanged, or fail their input."""

import json
import random

import pytest

from scripted_host import framed
from shell_client.host import data, environment, run
from spec.vectors import INVALID_VALUES, SPELLINGS, VALUES, same, select

CARRIED = select(VALUES + SPELLINGS, "json")
NOT_TEXT = {"a NUL": "NUL", "a lone surrogate": "lone surrogate"}
LOCALES = pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
ECHO = 'process() { anybolt_emit "$1"; }; anybolt_run_bolt'
EMIT_JSON = 'process() { anybolt_emit_with --json "$1"; }; anybolt_run_bolt'
PIECES = [*'\\\\""u/n0a,:[]{}&*?\'$` \t\n\x01\x02\x1f\x7fé你😀', "\\u0041", "\\x41", "d83d"]


def spelled(vector):
    return framed(data(vector.name.replace('"', ""), "@")).replace(b'"@"', vector.json)


def random_text(rng, most=12):
    return "".join(rng.choices(PIECES, k=rng.randrange(most)))


def random_value(rng, depth=0):
    match rng.randrange(5 if depth < 3 else 3):
        case 0:
            return rng.choice([None, True, False, 0, -(10**30), 1.5e-9, rng.random()])
        case 1 | 2:
            return random_text(rng)
        case 3:
            return [random_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return {random_text(rng): random_value(rng, depth + 1) for _ in range(rng.randrange(4))}


@LOCALES
@pytest.mark.parametrize("emit", ["--field 1", "--field line", "--all-fields", '--json "$1"'])
def test_every_vector_is_passed_on_unchanged(tmp_path, locale, emit):
    body = f"process() {{ anybolt_emit_with {emit}; }}; anybolt_run_bolt --raw"
    session = run(tmp_path, body, map(spelled, CARRIED), env=environment(locale))
    assert set(session.verdicts.values()) == {"ack"}
    assert same(session.tuples, [[vector.value] for vector in CARRIED])


@LOCALES
def test_arguments_are_exact_text_or_json(tmp_path, locale):
    body = """
        process() { printf %s "$1" >"$ANYBOLT_INPUT_ID"; anybolt_emit "$1"; }
        anybolt_run_bolt"""
    session = run(tmp_path, body, map(spelled, CARRIED), env=environment(locale))
    echoes = {emit["anchors"][0]: emit["tuple"][0] for emit in session.all("emit")}
    for vector in CARRIED:
        if vector.name in NOT_TEXT:
            assert NOT_TEXT[vector.name] in session.verdicts[vector.name]
            assert vector.name not in echoes
            continue
        seen = (tmp_path / vector.name).read_bytes().decode()
        assert echoes[vector.name] == seen
        assert same(seen if isinstance(vector.value, str) else json.loads(seen), vector.value)


@LOCALES
@pytest.mark.parametrize("emit", ['anybolt_emit "$@"', '(anybolt_emit "$@")'])
def test_random_text_comes_back(tmp_path, locale, emit):
    rng = random.Random(1)
    rows = [[random_text(rng), random_text(rng, 4000 if n < 6 else 6)] for n in range(80)]
    rows += [["a", "b c"], ["", ""], ["%s", "*"]]
    rows += [["\\" * n, "\\" * n + '"'] for n in range(20)] + [["--stream", "--"], ["-n", ""]]
    session = run(
        tmp_path,
        f"process() {{ {emit}; }}; anybolt_run_bolt",
        [data(n, *row) for n, row in enumerate(rows)],
        streams={"default": ["a", "b"]},
        env=environment(locale),
    )
    assert session.tuples == rows


def test_random_values_come_back_in_any_layout(tmp_path):
    rng = random.Random(2)
    rows = [[random_value(rng), random_value(rng)] for _ in range(200)]
    messages = []
    for n, row in enumerate(rows):
        keys = [*data(n, *row).items(), *[("later", [random_value(rng)])] * (n % 3 == 0)]
        if n % 4 == 0:
            rng.shuffle(keys)
        separators = (", ", ": ") if n % 5 == 0 else (",", ":")
        text = json.dumps(dict(keys), separators=separators, ensure_ascii=n % 2 == 0)
        messages.append(text.encode() + b"\nend\n")
    body = 'process() { anybolt_emit_with --field 1 --json "$2"; }; anybolt_run_bolt --raw'
    session = run(tmp_path, body, messages, streams={"default": ["a", "b"]})
    assert same(session.tuples, rows)


@pytest.mark.parametrize("emit", ['anybolt_emit "$1"', '(anybolt_emit "$1")'])
def test_a_value_of_a_mebibyte(tmp_path, emit):
    line = 'Some ordinary words, a path a\\b and "a quote" from the café, and more words 😀\n'
    text = line * ((1 << 20) // len(line) + 1)
    session = run(tmp_path, f"process() {{ {emit}; }}; anybolt_run_bolt", [data(1, text)])
    assert session.tuples == [[text]]


def test_raw_json_is_taken_exactly_when_it_is_json(tmp_path):
    rng = random.Random(3)
    texts = [vector.json.decode() for vector in select(INVALID_VALUES, "json")]
    texts += ["NULL", '"\\N"', "-", "+1", "1e", "-0.5E+3", "[1 2]", '{"a":1,}', "{1:2}", "[]]", '"']
    texts += ['{\n "a": [\n1]\n}\n', '"a" "b"', '1"a"', '"a"1', "1\nend\n", '"a\\"', '["/"]']
    for _ in range(300):
        text = json.dumps(random_value(rng))
        at = rng.randrange(len(text))
        texts.append(
            text[:at] + rng.choice(["", *'",:[]{}\\ 0e-.']) + text[at + rng.randrange(2) :]
        )
    body = f"shopt -s nocasematch; {EMIT_JSON}"
    session = run(tmp_path, body, [data(n, text) for n, text in enumerate(texts)])
    emitted = {emit["anchors"][0]: emit["tuple"][0] for emit in session.all("emit")}
    verdicts = session.verdicts
    for n, text in enumerate(texts):
        try:
            value = json.loads(text)
        except ValueError:
            assert "is not one JSON value" in verdicts[str(n)], text
        else:
            assert verdicts[str(n)] == "ack", text
            assert same(emitted[str(n)], value)


def test_json_may_nest_200_deep_and_no_more(tmp_path):
    session = run(tmp_path, EMIT_JSON, [data(n, "[" * n + "]" * n) for n in (200, 201)])
    assert session.verdicts["200"] == "ack"
    assert "nests more than 200" in session.verdicts["201"]


def test_numbers_are_checked(tmp_path):
    good, bad = ["0", "-7", "1.50", "2e-3", "9" * 30], ["", "07", ".5", "1,2", "1 ", "nan", "[1]"]
    body = 'process() { anybolt_emit_with --number "$1"; }; anybolt_run_bolt'
    session = run(tmp_path, body, [data(f"n{text}", text) for text in good + bad])
    assert same(session.tuples, [[json.loads(text)] for text in good])
    assert all("not a JSON number" in session.verdicts[f"n{text}"] for text in bad)


@LOCALES
def test_bytes_are_emitted_exactly_when_they_are_utf8(tmp_path, locale):
    rng = random.Random(4)
    edges = bytes.fromhex("41 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 e1 ed ef f0 f1 f4 f5 ff")
    samples = [bytes([lead, second]) for lead in edges[8:] for second in edges[2:8]]
    samples = [start + b"\x80" * more for start in samples for more in range(4)]
    samples += [bytes(rng.choices(edges, k=rng.randrange(1, 5))) for _ in range(150)]
    body = 'process() { anybolt_emit "${1@E}"; }; anybolt_run_bolt'
    inputs = [data(n, "\\x" + each.hex(" ").replace(" ", "\\x")) for n, each in enumerate(samples)]
    session = run(tmp_path, body, inputs, env=environment(locale))
    valid = [each for each in samples if each.decode(errors="ignore").encode() == each]
    assert session.tuples == [[each.decode()] for each in valid]
    assert set(session.verdicts.values()) == {"ack", "value 1 of an emit is not valid UTF-8"}


@pytest.mark.parametrize(
    "text", ["\0", "\ud800", "\udc00", "\ud800\ud800", "\ud800a\udc00", "\ud800\0", "\udc00\udc00"]
)
def test_what_bash_cannot_hold_fails_only_when_read_as_text(tmp_path, text):
    body = """
        process() {
          anybolt_get wanted 2
          [[ $wanted == no ]] || anybolt_get text line
          anybolt_emit_with --field line
        }
        anybolt_run_bolt --raw"""
    session = run(tmp_path, body, [data(1, text, "no"), data(2, text, "yes")])
    assert session.tuples == [[text]]
    assert session.verdicts["1"] == "ack"
    assert "the field 'line' cannot be read as text" in session.verdicts["2"]


def test_an_emit_past_the_hosts_limit_fails_its_input(tmp_path):
    inputs = [data(1, "é" * 600), data(2, "é" * 300), data(3, "e" * 1000)]
    session = run(tmp_path, ECHO, inputs, max_frame_bytes=1000)
    assert "longer than the limit of 1000" in session.verdicts["1"]
    assert session.verdicts["3"] == session.verdicts["1"]
    assert session.tuples == [["é" * 300]]


@pytest.mark.parametrize(
    "settings",
    [
        "IFS=$'\\n\\t'",
        "IFS=1,e; set -C",
        "shopt -s failglob extglob nocasematch inherit_errexit lastpipe xpg_echo",
        "readonly text=1 value=2 stream=3 line=4 id=5 key=6",
        "set -x",
    ],
)
def test_the_scripts_own_settings_change_nothing(tmp_path, settings):
    texts = ["a b", " a ", "", "*", '1,e\\n"é"\n', "[a-z]*\t?"]
    session = run(tmp_path, f"{settings}; {ECHO}", [data(n, text) for n, text in enumerate(texts)])
    assert session.tuples == [[text] for text in texts]


def test_handlers_keep_their_locale_options_and_matches(tmp_path):
    body = """
        process() {
          local before="$-$IFS"
          [[ $1 =~ (.)$ ]]
          anybolt_emit_with --json '["\\u00e9\\\\", 1.5]'
          [[ "$-$IFS" == "$before" ]]
          anybolt_emit "${#1} ${1^^} ${BASH_REMATCH[1]}"
        }
        anybolt_run_bolt"""
    assert run(tmp_path, body, [data(1, "café")]).tuples[1] == ["4 CAFÉ é"]


def test_a_missing_locale_is_not_warned_of_for_each_tuple(tmp_path):
    session = run(tmp_path, ECHO, [data(n, "é") for n in range(9)], env=environment("xx_XX.UTF-8"))
    assert session.tuples == [["é"]] * 9
    assert session.stderr.count("setlocale") <= 1


@pytest.mark.parametrize("text", ["a", "é"])
def test_an_odd_field_separator_does_not_hide_what_needs_escaping(tmp_path, text):
    body = """process() { local IFS=; anybolt_emit "$1" '"'; }; anybolt_run_bolt"""
    session = run(tmp_path, body, [data(1, text)], streams={"default": ["a", "b"]})
    assert session.tuples == [[text, '"']]
