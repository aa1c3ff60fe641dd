"""As count.py, in plain multilang with no acceptance."""

import os

import raw

counts = {}
for tup in raw.tuples():
    request, *orders = tup["tuple"]
    if tup["stream"] == "__finish":
        assert (tup["comp"], tup["task"], orders) == ("__system", -1, [])
        raw.emit(request, counts.pop(request, 0), anchors=[tup["id"]])
    elif tup["stream"] == "__abort":
        assert (tup["comp"], tup["task"], orders) == ("__system", -1, [])
        counts.pop(request, None)
    elif orders == ["crash"]:
        os._exit(1)
    elif orders == ["fail"]:
        raw.fail(tup)
        continue
    else:
        counts[request] = len(counts) if orders == ["census"] else counts.get(request, 0) + 1
    raw.ack(tup)
