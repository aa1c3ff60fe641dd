"""The queries in Flink SQL. Each declares only the fields that it needs."""

from pathlib import Path

from benchmarks.nexmark.flink import json_files

_EVENTS = {
    "q1": "Bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT, extra STRING>",
    "q2": "Bid ROW<auction BIGINT, price BIGINT>",
    "q3": """Person ROW<id BIGINT, name STRING, city STRING, state STRING>,
        Auction ROW<id BIGINT, seller BIGINT, category BIGINT>""",
    "q5": "Bid ROW<auction BIGINT, date_time BIGINT>",
    "q7": "Bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT>",
    "q8": """Person ROW<id BIGINT, name STRING, date_time BIGINT>,
        Auction ROW<seller BIGINT, date_time BIGINT>""",
    "q11": "Bid ROW<bidder BIGINT, date_time BIGINT>",
}
_RESULTS = {
    "q1": "auction BIGINT, bidder BIGINT, price DOUBLE, date_time BIGINT, extra STRING",
    "q2": "auction BIGINT, price BIGINT",
    "q3": "name STRING, city STRING, state STRING, id BIGINT",
    "q5": "auction BIGINT, num BIGINT, `start` BIGINT",
    "q7": "auction BIGINT, bidder BIGINT, price BIGINT, date_time BIGINT",
    "q8": "id BIGINT, name STRING, `start` BIGINT",
    "q11": "bidder BIGINT, bids BIGINT, `start` BIGINT, `end` BIGINT",
}
# Over a whole file, arithmetic on the times does the work of windows, and counting by short spans
# first leaves little to sort.
_BATCH = {
    "q1": "SELECT auction, bidder, price * 0.908e0, date_time, extra FROM Bid",
    "q2": "SELECT auction, price FROM Bid WHERE MOD(auction, 123) = 0",
    "q3": """
        SELECT name, city, state, Auction.id FROM Auction JOIN Person ON seller = Person.id
        WHERE category = 10 AND state IN ('or', 'id', 'ca')""",
    "q5": """
        WITH panes AS (
            SELECT auction, date_time / 2000 AS pane, COUNT(*) AS num FROM Bid
            GROUP BY auction, date_time / 2000
        ), counts AS (
            SELECT auction, SUM(num) AS num, (pane - back) * 2000 AS since
            FROM panes CROSS JOIN UNNEST(ARRAY[0, 1, 2, 3, 4]) AS steps (back)
            GROUP BY auction, (pane - back) * 2000
        )
        SELECT auction, num, since FROM (
            SELECT *, RANK() OVER (PARTITION BY since ORDER BY num DESC) AS place FROM counts
        ) WHERE place = 1""",
    "q7": """
        SELECT /*+ BROADCAST(tops) */ auction, bidder, price, date_time FROM Bid JOIN (
            SELECT date_time / 10000 AS span, MAX(price) AS top FROM Bid GROUP BY date_time / 10000
        ) AS tops ON date_time / 10000 = span AND price = top""",
    "q8": """
        SELECT id, name, span * 10000 FROM Person JOIN (
            SELECT DISTINCT seller, date_time / 10000 AS span FROM Auction
        ) ON id = seller AND date_time / 10000 = span""",
    "q11": """
        WITH spans AS (
            SELECT bidder, COUNT(*) AS bids, MIN(date_time) AS since, MAX(date_time) + 10000 AS till
            FROM Bid GROUP BY bidder, date_time / 10000
        ), marked AS (
            SELECT *, IF(since < LAG(till, 1, CAST(0 AS BIGINT)) OVER own, 0, 1) AS opens FROM spans
            WINDOW own AS (PARTITION BY bidder ORDER BY since)
        )
        SELECT bidder, SUM(bids), MIN(since), MAX(till) FROM (
            SELECT *, SUM(opens) OVER (PARTITION BY bidder ORDER BY since) AS nth FROM marked
        ) GROUP BY bidder, nth""",
}
_TEN = "DESCRIPTOR(ts), INTERVAL '10' SECOND"
_START = "UNIX_TIMESTAMP(CAST(a.window_start AS STRING)) * 1000"
_WINDOW = "window_start, window_end"
_SAME_WINDOW = "a.window_start = b.window_start AND a.window_end = b.window_end"
_WINDOWED = {
    "q5": f"""
        WITH counts AS (
            SELECT auction, COUNT(*) AS num, {_WINDOW}
            FROM HOP(TABLE Bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)
            GROUP BY auction, {_WINDOW}
        )
        SELECT auction, num, {_START} FROM counts AS a JOIN (
            SELECT MAX(num) AS top, {_WINDOW} FROM counts GROUP BY {_WINDOW}
        ) AS b ON {_SAME_WINDOW} AND num = top""",
    "q7": f"""
        WITH bids AS (SELECT * FROM TUMBLE(TABLE Bid, {_TEN}))
        SELECT auction, bidder, price, date_time FROM bids AS a JOIN (
            SELECT MAX(price) AS top, {_WINDOW} FROM bids GROUP BY {_WINDOW}
        ) AS b ON {_SAME_WINDOW} AND price = top""",
    "q8": f"""
        SELECT id, name, {_START} FROM (SELECT * FROM TUMBLE(TABLE Person, {_TEN})) AS a JOIN (
            SELECT seller, {_WINDOW} FROM TUMBLE(TABLE Auction, {_TEN}) GROUP BY seller, {_WINDOW}
        ) AS b ON {_SAME_WINDOW} AND id = seller""",
    "q11": """
        SELECT bidder, COUNT(*), MIN(date_time), MAX(date_time) + 10000
        FROM Bid GROUP BY bidder, SESSION(ts, INTERVAL '10' SECOND)""",
}


def statements(query: str, mode: str, events: Path) -> str:
    columns, select, extra = _EVENTS[query], _BATCH[query], ""
    kinds = [it for it in ("Person", "Auction", "Bid") if it in columns]
    if mode == "streaming" and query in _WINDOWED:
        times = ", ".join(f"{it}.date_time" for it in kinds)
        columns += f", ts AS TO_TIMESTAMP_LTZ(COALESCE({times}, 0), 3)"
        columns += ", WATERMARK FOR ts AS ts - INTERVAL '1' SECOND"
        select, extra = _WINDOWED[query], ", ts"
    views = [
        f"CREATE TEMPORARY VIEW {it} AS SELECT e.{it}.*{extra} FROM events e WHERE {it} IS NOT NULL"
        for it in kinds
    ]
    return ";\n".join(
        [
            f"CREATE TABLE events ({columns}) WITH {json_files(events)}",
            f"CREATE TABLE results ({_RESULTS[query]}) WITH $output",
            *views,
            f"INSERT INTO results {select}",
        ]
    )
