import pytest

from anybolt import TopologyBuilder, TopologyError


def build(options=None, **keys):
    builder = TopologyBuilder("t")
    options = {"port": 8080, **(options or {})}
    builder.set_spout("web", use="read_http", options=options, **{"fields": ["n"]} | keys)
    builder.set_bolt("work", command="cat").shuffle_grouping("web")
    return builder.build()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"options": {"host": "0.0.0.0"}}, "set a `token`"),
        ({"options": {"host": "::"}}, "set a `token`"),
        ({"options": {"token": "short"}}, "at least 16"),
        ({"options": {"into": "event"}}, "add that to `fields`"),
        ({"fields": None}, "read_http needs `fields"),
        ({"streams": {"other": ["n"]}}, "only on the default stream"),
        ({"parallelism": 2}, "give the parallelism to the bolts"),
        ({"tasks": 2}, "one task has the port"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(TopologyError, match=message):
        build(**mistake)


def test_into_alone_names_the_field():
    topology = build({"into": "event"}, fields=None)
    assert topology.components["web"].streams == {"default": ("event",)}
