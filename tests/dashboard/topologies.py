"""The topologies that the dashboard's tests look at."""

from dashboard.stage import Run, function, part

LONG_NAMES = [f"customer_order_enrichment_stage_{number:03}" for number in range(25)]


def busy(folder):
    """Tuples flow, a third of them fail, and a bolt is the bottleneck."""
    spouts = {"numbers": part("Numbers", config={"topology.max.spout.pending": 2})}
    bolts = {"<i>picky": part("Picky", "numbers", tasks=2), "slow": part("Slow", "numbers")}
    return Run(folder, "busy", config={"topology.workers": 2}, spouts=spouts, bolts=bolts)


def shop(folder, name="shop"):
    """It follows `orders.jsonl`, which a test fills."""
    options = {"path": "orders.jsonl", "format": "jsonl", "follow": True}
    window = {"time": "ts", "size": 60, "compute": {"n": "count"}}
    spouts = {"orders": {"use": "read_file", "with": options, "fields": ["item", "ts"]}}
    bolts = {
        "price": function("price", "orders", ["item", "ts"]),
        "minutes": {"use": "window", "with": window, "inputs": [{"from": "price"}]},
    }
    return Run(folder, name, state="state", stateless=True, spouts=spouts, bolts=bolts)


def wide(folder):
    """A spout, and two chains of twelve bolts that each end in one that fails."""
    spout, *names = LONG_NAMES
    bolts = {
        name: part("Picky" if at >= 22 else "Pass", names[at - 2] if at > 1 else spout)
        for at, name in enumerate(names)
    }
    return Run(folder, "wide", spouts={spout: part("Numbers", config={"limit": 3})}, bolts=bolts)
