import json
import random
import shutil
from collections import Counter, defaultdict

import pytest

from support import REPO, anybolt, read_jsonl


def made_up_events():
    """Over a minute, with few prices so that they tie, and sellers who join after they sell."""
    rng, time = random.Random(1), 1_700_000_000_000
    for n in range(3000):
        time += rng.randrange(45)
        someone = n // 10 + rng.randint(-30, 30)
        if n % 10 == 0:
            state = rng.choice(["or", "id", "ca", "az"])
            kind, keys = "Person", {"id": n // 10, "name": f"p{n}", "city": "x", "state": state}
        elif n % 10 < 3:
            kind, keys = "Auction", {"id": n, "seller": someone, "category": rng.randint(9, 11)}
        else:
            bid = {"auction": rng.randrange(250), "bidder": someone, "price": rng.randrange(99)}
            kind, keys = "Bid", bid
        yield kind, keys | {"date_time": time, "extra": f"é{n}"}


EVENTS = list(made_up_events())
PEOPLE, AUCTIONS, BIDS = (
    [keys for kind, keys in EVENTS if kind == wanted] for wanted in ("Person", "Auction", "Bid")
)


def window_of(event):
    return event["date_time"] // 10_000 * 10_000


def q1():
    return [bid | {"price": bid["price"] * 0.908} for bid in BIDS]


def q2():
    return [bid for bid in BIDS if bid["auction"] % 123 == 0]


def q3():
    local = {it["id"]: it for it in PEOPLE if it["state"] != "az"}
    offers = [it for it in AUCTIONS if it["category"] == 10 and it["seller"] in local]
    return [local[it["seller"]] | {"id": it["id"]} for it in offers]


def q5():
    windows = defaultdict(Counter)
    for bid in BIDS:
        for back in range(5):
            windows[(bid["date_time"] // 2000 - back) * 2000][bid["auction"]] += 1
    return [
        {"auction": auction, "num": num, "start": start}
        for start, counts in windows.items()
        for auction, num in counts.items()
        if num == max(counts.values())
    ]


def q7():
    highest = {window_of(it): it["price"] for it in sorted(BIDS, key=lambda it: it["price"])}
    return [bid for bid in BIDS if bid["price"] == highest[window_of(bid)]]


def q8():
    sold = {(it["seller"], window_of(it)) for it in AUCTIONS}
    return [it | {"start": window_of(it)} for it in PEOPLE if (it["id"], window_of(it)) in sold]


def q11():
    sessions, latest = [], {}
    for bid in BIDS:
        bidder, time = bid["bidder"], bid["date_time"]
        if bidder not in latest or time >= latest[bidder]["end"]:
            latest[bidder] = {"bidder": bidder, "bids": 0, "start": time}
            sessions.append(latest[bidder])
        latest[bidder]["bids"] += 1
        latest[bidder]["end"] = time + 10_000
    return sessions


KEYS = {
    q1: "auction bidder price date_time extra",
    q2: "auction price",
    q3: "name city state id",
    q5: "auction num start",
    q7: "auction bidder price date_time",
    q8: "id name start",
    q11: "bidder bids start end",
}


@pytest.mark.parametrize("query", KEYS, ids=lambda it: it.__name__)
def test_a_query_gives_what_a_plain_computation_does(query, tmp_path):
    shutil.copytree(REPO / "examples/nexmark", tmp_path, dirs_exist_ok=True)
    lines = (json.dumps({kind: keys}) + "\n" for kind, keys in EVENTS)
    (tmp_path / "events.jsonl").write_text("".join(lines))
    anybolt("run", f"{query.__name__}.yaml", cwd=tmp_path)
    found, expected = (
        sorted([row[key] for key in KEYS[query].split()] for row in rows)
        for rows in (read_jsonl(tmp_path / f"{query.__name__}.jsonl"), query())
    )
    assert len(expected) > 10
    assert found == expected
