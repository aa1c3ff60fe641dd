"""The built-in bolt `log`, which writes each tuple to the run's log."""

import sys

from anybolt_client import Bolt, Tuple


class Log(Bolt):
    def process(self, tup: Tuple) -> None:
        stream = "" if tup.stream == "default" else f" ({tup.stream})"
        values = ", ".join(f"{field}={value!r}" for field, value in tup.values._asdict().items())
        self.log(f"from {tup.component}{stream}: {values}")


if __name__ == "__main__":
    sys.set_int_max_str_digits(0)  # Integers may have any size.
    Log().run()
