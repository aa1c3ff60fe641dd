"""Who shared a link."""

import json
from pathlib import Path

from anybolt_client import Bolt, Tuple

SHARERS = json.loads(Path("network.json").read_text())["sharers"]


class Sharers(Bolt):
    def process(self, tup: Tuple) -> None:
        for sharer in SHARERS.get(tup["args"], []):
            self.emit([tup["request"], sharer])


Sharers().run()
