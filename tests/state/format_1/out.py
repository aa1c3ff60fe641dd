"""Records each result, or holds it unacked."""

import json

from anybolt_bridge.tagged import to_tagged
from anybolt_client import Bolt


class Out(Bolt):
    auto_ack = False

    def process(self, tup):
        with open("out.jsonl", "a") as file:
            print(json.dumps([tup.component, tup.stream, *to_tagged(tup.values)]), file=file)
        if self.storm_conf["hold"] not in (True, "true"):
            self.ack(tup)


Out().run()
