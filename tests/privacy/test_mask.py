"""A value is hidden in each form that a message gives it, and other text is left alone."""

import json
import random
import reprlib
import shlex
from urllib.parse import quote, quote_plus

import pytest

from anybolt.topology.mask import Mask
from anybolt.worker.masking import masked_metric

FORMS = {
    "plain": str,
    "repr": repr,
    "ascii": ascii,
    "bytes": lambda it: repr(it.encode()),
    "json": json.dumps,
    "json in UTF-8": lambda it: json.dumps(it, ensure_ascii=False),
    "json from PHP": lambda it: json.dumps(it).replace("/", "\\/"),
    "repr in json": lambda it: json.dumps(repr(it)),
    "json in repr": lambda it: repr(json.dumps(it)),
    "repr in repr": lambda it: repr(repr(it)),
    "path": quote,
    "query": quote_plus,
    "query, twice": lambda it: quote(quote(it)),
    "partly quoted": lambda it: quote(it, safe="/+=&'"),
    "shell": shlex.quote,
}
ODD = "+/=&%'\"\\ \t\n@é€😀"


def hide(text, value):
    return Mask({value: "${S}"})(text)


@pytest.mark.parametrize("form", FORMS)
def test_no_part_of_a_value_outlives_an_encoding(form):
    rng = random.Random(form)
    for _ in range(150):
        chunks = ["".join(rng.choices("GHJKLMNPQ", k=3)) for _ in range(5)]
        value = "".join(it + "".join(rng.choices(ODD, k=rng.randint(0, 2))) for it in chunks)
        shown = hide(f"got {FORMS[form](value)} back", value)
        assert shown.startswith("got ") and shown.endswith(" back") and "${S}" in shown
        assert not any(chunk in shown for chunk in chunks), (value, shown)


def test_a_value_that_is_cut_short():
    value = "sk-9f8e7d6c5b4a39281706f5e4d3c2b1a0"
    for length in range(8, len(value)):
        assert hide(f"'{value[:length]} is no time", value) == "'${S} is no time"
        assert hide(f"{value[-length:]} and on", value) == "${S} and on"
    assert hide(f"it was '{value[:5]}'...", value) == "it was '${S}'..."
    assert hide(reprlib.repr(value), value) == "'${S}...${S}'"


def test_the_lines_of_a_value_and_the_password_of_a_url_are_hidden_alone():
    key = "-----BEGIN KEY-----\nMIIEvQIBADAN\nBgkqhkiG9w0B\n-----END KEY-----\n"
    assert [hide(f"| {line}", key) for line in key.splitlines()] == ["| ${S}"] * 4
    assert hide(f"[{key}]", key) == "[${S}\n]"
    assert hide("wrong password s3cr3t!", "pg://me:s3cr3t@db/x") == "wrong password ${S}!"


@pytest.mark.parametrize(
    "value",
    [
        "Bearer {}",
        "host=db user=me password={} sslmode=require",
        "Server=db;Pwd={};",
        "https://example.com/find?q=a&api_key={}&n=1",
    ],
)
def test_the_credential_within_a_value_is_hidden_alone(value):
    assert hide("refused: s3cr3t-Xy7!", value.format("s3cr3t-Xy7")) == "refused: ${S}!"


def test_a_cookie_is_hidden_without_its_name():
    cookies = "theme=midnight; sid=a81f.Zk39qLx0w; lang=en"
    assert hide("a81f.Zk39qLx0w ended at midnight", cookies) == "${S} ended at midnight"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("", "anything"),
        ("e", "1 dead letter is e"),
        ("1", "1 dead letter"),
        ("true", "set `stateless: true`"),
        ("test", "the latest tests"),
        ("https://hooks.example.com/T0/B0/x8Yq", "https://hooks.example.com/ and https://a.b"),
        ("orders-production", "orders, production and orders-products"),
        (__file__, f"there is no file in {__file__.rpartition('/')[0]}."),
    ],
)
def test_other_text_is_not_garbled(value, text):
    assert hide(text, value) == text


def test_a_short_value_is_hidden_as_a_word():
    assert hide(r"pin=4711 \n4711 %3D4711 147110", "4711") == r"pin=${S} \n${S} %3D${S} 147110"


def test_values_that_overlap_and_masking_twice():
    mask = Mask({"abcdefghij": "${A}", "ghijklmnop": "${B}", "PASSWORD": "${PASSWORD}"})
    assert mask("abcdefghijklmnop PASSWORD") == "${A} ${PASSWORD}"
    assert mask("${A} ${PASSWORD}") == "${A} ${PASSWORD}"


def test_plain_data_keeps_its_shape():
    data = {"12345678": [12345678, 7, None, "x 12345678"]}
    assert Mask({"12345678": "S"}).within(data) == {"S": ["S", 7, None, "x S"]}


def test_a_metric_keeps_its_numbers_and_may_nest_to_any_depth():
    mask, deep = Mask({"12345678": "S"}), []
    assert masked_metric({"12345678": [12345678, "12345678"]}, mask) == {"S": [12345678, "S"]}
    for _ in range(900):
        deep = [deep]
    assert "…" in str(masked_metric(deep, mask))
