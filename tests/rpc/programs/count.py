"""Counts a request's tuples. For the order `census`, it counts the other open requests."""

import os

from anybolt_client import Bolt


class Count(Bolt):
    def initialize(self, conf, context):
        self.counts = {}

    def process(self, tup):
        request, order = tup.values
        if order == "crash":
            os._exit(1)
        if order == "fail":
            raise ValueError("told to fail")
        count = len(self.counts) if order == "census" else self.counts.get(request, 0) + 1
        self.counts[request] = count

    def finish_request(self, request):
        self.emit([request, self.counts.pop(request, 0)])

    def abort_request(self, request):
        self.counts.pop(request, None)


Count().run()
