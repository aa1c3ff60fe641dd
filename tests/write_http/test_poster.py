import asyncio

from anybolt.connectors.write_http.poster import Poster
from anybolt.connectors.write_http.spec import Options
from write_http.receiver import Reply


def test_a_request_that_was_cut_off_stays_in_doubt_if_its_repeat_cannot_connect(receiver):
    async def post_twice():
        poster = Poster(Options(url=receiver.url))
        answers = [await poster.post("key", b"{}") for _ in range(2)]
        await poster.close()
        return answers

    receiver.before = lambda post: receiver.close() or Reply(None)
    cut_off, never_sent = asyncio.run(post_twice())
    assert "connection refused" in cut_off.reason and cut_off.leaves_doubt
    assert "connection refused" in never_sent.reason and not never_sent.leaves_doubt
