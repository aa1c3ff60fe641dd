import re

import pytest

from anybolt.topology.loader import load_topology
from anybolt.topology.problems import TopologyError
from support import REPO, anybolt, write_files


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "127.0.0.1:1/hunter22"}, "must be like https://HOST/PATH"),
        ({"url": "ftp://127.0.0.1/hunter22"}, "must be like"),
        ({"url": "http://me:hunter22/x@127.0.0.1/"}, "percent-encoded"),
        ({"url": "http://127.0.0.1:99999/?a=hunter22"}, "must be like"),
        ({"url": "http://127.0.0.1/hunter22\n"}, "must be like"),
        ({"url": "http://me:hunter22\\@127.0.0.1/"}, "percent-encoded"),
        ({"url": "http://a..b/hunter22"}, "must be like"),
        ({"url": "http://me:hunter22@127.0.0.1/", "token": "abc"}, "a user in `url` and `token`"),
        ({"token": "a", "headers": {"authorization": "hunter22"}}, "keep just one of `token` and"),
        ({"token": "Bearer hunter22"}, "give the token alone"),
        ({"token": "hunter22\n"}, "a line break"),
        ({"headers": {"X-A": "hunter22\r\nX-B: b"}}, "the value of X-A has a line break"),
        ({"headers": {"X-A: hunter22\n": "b"}}, "a name has"),
        ({"headers": {"idempotency-key": "a"}}, "a key of its own"),
        ({"fields": ["lien"]}, "lines has no field 'lien'"),
        ({"fields": ["line", "line"]}, "twice"),
        ({"ca_file": "in.txt"}, "starts with https://"),
        ({"url": "https://127.0.0.1/", "ca_file": "gone.pem"}, "there is no file gone.pem"),
        ({"batch": 0}, "batch"),
        ({"refusals": [200]}, "refusals"),
    ],
)
def test_mistakes_are_named_and_show_no_secret(project, options, message):
    project.lines(1)
    project.bolt("post", **{"use": "write_http", "with": {"url": "http://127.0.0.1/"} | options})
    with pytest.raises(TopologyError) as caught:
        load_topology(project.save())
    [problem] = map(str, caught.value.problems)
    assert message in problem and "hunter22" not in problem


def test_the_example_in_the_manual_works(tmp_path, receiver, monkeypatch):
    example = re.search(r"```yaml\n(.*?)```", (REPO / "docs/write-http.md").read_text(), re.S)[1]
    write_files(tmp_path, {"orders.yaml": example, "orders.jsonl": '{"id": 1, "total": 2.5}\n'})
    monkeypatch.setenv("ORDERS_URL", receiver.url)
    monkeypatch.setenv("ORDERS_TOKEN", "opensesame")
    anybolt("run", "orders.yaml", cwd=tmp_path)
    assert [it.body for it in receiver.posts] == [b'[{"id":1,"total":2.5}]']
