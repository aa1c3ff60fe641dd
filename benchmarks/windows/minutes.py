"""Count and sum by page and minute."""

from anybolt_client import Tuple, Window, WindowBolt


class Minutes(WindowBolt):
    by, time_field, size, lateness = "time", "ts", 60, 5

    def key_of(self, tup: Tuple) -> object:
        return tup["page"]

    def initial(self) -> list[int]:
        return [0, 0]

    def fold(self, value: list[int], tup: Tuple) -> list[int]:
        return [value[0] + 1, value[1] + tup["size"]]

    def close_window(self, window: Window) -> None:
        self.emit([window.key, window.start, *window.value])


Minutes().run()
