"""A query on Pathway: QUERY EVENTS OUTPUT. It stores no state.

Its reader picks out the nested fields, and `groupby` stands in for the slower `windowby`. So Python
runs only to merge a bidder's spans into sessions.
"""

import sys

import pathway as pw
from pathway import reducers, this

query, events, output = sys.argv[1:]
_TEXTS = ("name", "city", "state", "extra")


def read(**pointers: str) -> pw.Table:
    """A field that an event lacks is -1 or empty."""
    columns = {
        name: pw.column_definition(dtype=str, default_value="")
        if name in _TEXTS
        else pw.column_definition(dtype=int, default_value=-1)
        for name in pointers
    }
    schema = pw.schema_builder(columns)
    return pw.io.jsonlines.read(
        events, schema=schema, json_field_paths=pointers, mode="static", autocommit_duration_ms=None
    )


def read_bids(*names: str) -> pw.Table:
    return read(**{it: f"/Bid/{it}" for it in names}).filter(this[names[0]] >= 0)


def q1() -> pw.Table:
    bids = read_bids("auction", "bidder", "price", "date_time", "extra")
    return bids.with_columns(price=this.price * 0.908)


def q2() -> pw.Table:
    return read(auction="/Bid/auction", price="/Bid/price").filter(this.auction % 123 == 0)


def q3() -> pw.Table:
    person = {it: f"/Person/{it}" for it in ("name", "city", "state")}
    auction = {it: f"/Auction/{it}" for it in ("seller", "category")}
    rows = read(person="/Person/id", auction="/Auction/id", **person, **auction)
    people = rows.filter((this.state == "or") | (this.state == "id") | (this.state == "ca"))
    auctions = rows.filter(this.category == 10)
    pairs = auctions.join(people, auctions.seller == people.person)
    return pairs.select(people.name, people.city, people.state, id_=auctions.auction)


def q5() -> pw.Table:
    bids = read_bids("auction", "date_time").select(this.auction, pane=this.date_time // 2000)
    panes = bids.groupby(this.auction, this.pane).reduce(
        this.auction, this.pane, n=reducers.count()
    )
    starts = pw.make_tuple(*((this.pane - back) * 2000 for back in range(5)))
    spread = panes.select(this.auction, this.n, start=starts).flatten(this.start)
    counts = spread.groupby(this.auction, this.start).reduce(
        this.auction, this.start, num=reducers.sum(this.n)
    )
    tops = counts.groupby(this.start).reduce(this.start, top=reducers.max(this.num))
    return counts.join(tops, counts.start == tops.start, counts.num == tops.top).select(*pw.left)


def q7() -> pw.Table:
    bids = read_bids("auction", "bidder", "price", "date_time")
    bids = bids.with_columns(span=this.date_time // 10_000)
    tops = bids.groupby(this.span).reduce(this.span, top=reducers.max(this.price))
    return bids.join(tops, bids.span == tops.span, bids.price == tops.top).select(*pw.left)


def q8() -> pw.Table:
    person = {"person": "/Person/id", "name": "/Person/name", "joined": "/Person/date_time"}
    rows = read(**person, seller="/Auction/seller", opened="/Auction/date_time")
    people = rows.filter(this.person >= 0).with_columns(span=this.joined // 10_000)
    auctions = rows.filter(this.seller >= 0).select(this.seller, span=this.opened // 10_000)
    sellers = auctions.groupby(this.seller, this.span).reduce(this.seller, this.span)
    pairs = people.join(sellers, people.person == sellers.seller, people.span == sellers.span)
    return pairs.select(people.name, id_=people.person, start=people.span * 10_000)


def _sessions(spans: tuple[tuple[int, int, int], ...]) -> list[tuple[int, int, int]]:
    sessions: list[tuple[int, int, int]] = []
    for start, last, bids in spans:
        if sessions and start < sessions[-1][1]:
            start, _, earlier = sessions.pop()
            bids += earlier
        sessions.append((start, last + 10_000, bids))
    return sessions


def q11() -> pw.Table:
    """No session ends within a span as long as the gap, so those are counted first."""
    bids = read_bids("bidder", "date_time").with_columns(span=this.date_time // 10_000)
    parts = reducers.min(this.date_time), reducers.max(this.date_time), reducers.count()
    spans = bids.groupby(this.bidder, this.span).reduce(this.bidder, it=pw.make_tuple(*parts))
    own = spans.groupby(this.bidder).reduce(this.bidder, it=reducers.sorted_tuple(this.it))
    sessions = own.with_columns(it=pw.udf(_sessions, deterministic=True)(this.it)).flatten(this.it)
    return sessions.select(this.bidder, start=this.it[0], end=this.it[1], bids=this.it[2])


pw.io.jsonlines.write(globals()[query](), output)
pw.run(monitoring_level=pw.MonitoringLevel.NONE)
