"""Lists each window's `n`. Two values of it raise errors. With `pops`, it sums last items."""

from datetime import datetime

from anybolt_client import WindowBolt


class Gather(WindowBolt):
    pops = False

    def initialize(self, conf, context):
        settings = conf["settings"]
        vars(self).update(settings.get(str(self.task_id), settings))
        if vars(self).get("dates"):
            self.time_of = lambda tup: datetime.fromisoformat(tup["time"])

    def key_of(self, tup):
        return tup["key"]

    def initial(self):
        return 0 if self.pops else []

    def fold(self, value, tup):
        if self.pops:
            return value + tup["n"].pop()
        if tup["n"] == ["grow"] or tup["n"] == ["grow", "grown"]:
            tup.values[2].append("grown")
        if not value and isinstance(tup["n"], list):
            return tup["n"]
        if isinstance(tup["n"], list) and isinstance(value[-1], list):
            value[-1] += tup["n"]
            return value
        value.append(tup["n"])
        if tup["n"] == "bad fold" and len(value) > 1:
            raise ValueError("cannot fold")
        return value

    def close_window(self, window):
        self.emit(window)
        if self.pops:
            return
        if "bad close" in window.value:
            raise ValueError("cannot close")
        if "reuse" in window.value:
            window.value.append("more")
            self.emit(window)


Gather().run()
