from anybolt_client import Bolt, Tuple


class Split(Bolt):
    auto_ack = auto_anchor = False

    def process(self, tup: Tuple) -> None:
        for word in tup["sentence"].split():
            self.emit([word], anchors=[tup])
        self.ack(tup)


Split().run()
