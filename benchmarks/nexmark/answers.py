"""What each query must give, worked out in plain Python."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

from msgspec import Struct, json

from benchmarks.harness import expect

KEYS = {
    "q1": ("auction", "bidder", "price", "date_time", "extra"),
    "q2": ("auction", "price"),
    "q3": ("name", "city", "state", "id"),
    "q5": ("auction", "num", "start"),
    "q7": ("auction", "bidder", "price", "date_time"),
    "q8": ("id", "name", "start"),
    "q11": ("bidder", "bids", "start", "end"),
}
SIZE, SLIDE, GAP = 10_000, 2000, 10_000

Row = tuple[Any, ...]


class Person(Struct, gc=False):
    id: int
    name: str
    city: str
    state: str
    date_time: int


class Auction(Struct, gc=False):
    id: int
    seller: int
    category: int
    date_time: int


class Bid(Struct, gc=False):
    auction: int
    bidder: int
    price: int
    date_time: int
    extra: str


class _Event(Struct, rename="pascal", gc=False):
    person: Person | None = None
    auction: Auction | None = None
    bid: Bid | None = None


class Answers:
    def __init__(self, events: Path) -> None:
        decoded = json.Decoder(_Event).decode_lines(events.read_bytes())
        self._people = {it.person.id: it.person for it in decoded if it.person}
        self._auctions = [it.auction for it in decoded if it.auction]
        self._bids = [it.bid for it in decoded if it.bid]
        self._known: dict[str, dict[Row, int]] = {}

    def check(self, query: str, files: Iterable[Path]) -> None:
        """Pathway keeps the name `id` for itself, and takes a row back with a `diff` of -1."""
        if query not in self._known:
            self._known[query] = dict(Counter(getattr(self, query)()))
        rows = [row for it in files for row in json.Decoder().decode_lines(it.read_bytes())]
        keys = [f"{it}_" if rows and f"{it}_" in rows[0] else it for it in KEYS[query]]
        values = itemgetter(*keys)
        got = Counter(values(it) for it in rows if it.get("diff") != -1)
        got -= Counter(values(it) for it in rows if it.get("diff") == -1)
        if dict(got) != self._known[query]:
            wanted = Counter(self._known[query])
            expect((query, got - wanted), (query, wanted - got))

    def q1(self) -> Iterator[Row]:
        for it in self._bids:
            yield it.auction, it.bidder, it.price * 0.908, it.date_time, it.extra

    def q2(self) -> Iterator[Row]:
        return ((it.auction, it.price) for it in self._bids if it.auction % 123 == 0)

    def q3(self) -> Iterator[Row]:
        for it in self._auctions:
            seller = self._people.get(it.seller)
            if it.category == 10 and seller and seller.state in ("or", "id", "ca"):
                yield seller.name, seller.city, seller.state, it.id

    def q5(self) -> Iterator[Row]:
        windows = defaultdict[int, list[int]](list)
        for it in self._bids:
            latest = it.date_time - it.date_time % SLIDE
            for start in range(latest, latest - SIZE, -SLIDE):
                windows[start].append(it.auction)
        for start, auctions in windows.items():
            counts = Counter(auctions)
            most = max(counts.values())
            yield from ((auction, n, start) for auction, n in counts.items() if n == most)

    def q7(self) -> Iterator[Row]:
        highest = defaultdict[int, int](int)
        for it in self._bids:
            highest[it.date_time // SIZE] = max(highest[it.date_time // SIZE], it.price)
        for it in self._bids:
            if it.price == highest[it.date_time // SIZE]:
                yield it.auction, it.bidder, it.price, it.date_time

    def q8(self) -> Iterator[Row]:
        opened = {(it.seller, it.date_time // SIZE) for it in self._auctions}
        for it in self._people.values():
            if (it.id, it.date_time // SIZE) in opened:
                yield it.id, it.name, it.date_time - it.date_time % SIZE

    def q11(self) -> Iterator[Row]:
        times = defaultdict[int, list[int]](list)
        for it in self._bids:
            times[it.bidder].append(it.date_time)
        for bidder, own in times.items():
            own.sort()
            breaks = [at for at in range(1, len(own)) if own[at] - own[at - 1] >= GAP]
            for first, stop in zip([0, *breaks], [*breaks, len(own)]):
                yield bidder, stop - first, own[first], own[stop - 1] + GAP
