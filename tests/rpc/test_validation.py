"""Mistakes with the RPC built-ins are reported before anything starts."""

import pytest

from anybolt import TopologyBuilder, TopologyError


def build(options=None, spout=None, fields=("request", "answer"), results=None):
    builder = TopologyBuilder("t")
    options = {"functions": ["f"], **(options or {})}
    builder.set_spout("calls", **{"use": "rpc_calls", "options": options, **(spout or {})})
    builder.set_bolt("work", command="cat", fields=fields).shuffle_grouping("calls", "f")
    builder.set_bolt("results", use="rpc_results", options=results).shuffle_grouping("work")
    return builder.build()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"options": {"port": 1, "host": "0.0.0.0"}}, "set a `token`"),
        ({"options": {"port": 1, "token": ""}}, "at least 16"),
        ({"options": {"token": "x" * 16}}, "add a `port`"),
        ({"options": {"functions": ["f", "a/b"]}}, "'a/b' cannot name a function"),
        ({"options": {"functions": ["f", "__tick"]}}, "cannot name a function"),
        ({"spout": {"parallelism": 2}}, "one task takes all calls"),
        ({"spout": {"fields": ["x"]}}, "declares its own streams"),
        ({"spout": {"dialect": "json"}}, "remove `dialect`"),
        ({"spout": {"config": {"topology.max.retries": 3}}}, "caller's to retry"),
        ({"fields": ["request", "a", "b"]}, "name the answer's `field`"),
        ({"results": {"field": "request"}}, "the first is the request"),
        (
            {"spout": {"use": None, "options": None, "command": "cat", "streams": {"f": ["x"]}}},
            "has no calls to answer",
        ),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(TopologyError, match=message):
        build(**mistake)


def test_each_function_is_a_stream():
    options = {"functions": ["f", "g.v2"], "port": 1, "host": "0.0.0.0", "token": "x" * 16}
    topology = build(options, fields=["request", "a", "b"], results={"field": "b"})
    assert topology.components["calls"].streams == dict.fromkeys(["f", "g.v2"], ("request", "args"))


def with_script(mode, reads, retried=True):
    builder = TopologyBuilder("t")
    config = {"topology.max.retries": 3} if retried else {}
    builder.set_spout("lines", command="cat", fields=["line"], config=config)
    builder.set_bolt("script", script="cat", mode=mode).shuffle_grouping("lines")
    builder.set_bolt("relay", command="cat", fields=["line"]).shuffle_grouping(reads)
    builder.set_bolt("count", command="cat", coordinated=True).shuffle_grouping("relay")
    return builder.build()


@pytest.mark.parametrize("mode", ["batch", "stream"])
def test_a_script_that_mixes_requests_cannot_feed_a_coordinated_bolt(mode):
    with pytest.raises(TopologyError, match=f"`{mode}` cannot tell .* bolt `count`"):
        with_script(mode, reads="script")
    assert with_script(mode, reads="lines").downstream("script") == []


@pytest.mark.parametrize("mode", ["map", "filter", "each", "batch"])
def test_any_other_script_can(mode):
    topology = with_script(mode, reads="script", retried=mode != "batch")
    assert topology.downstream("script") == ["relay", "count"]
