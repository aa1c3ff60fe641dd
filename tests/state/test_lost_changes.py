"""A Python bolt that changes what it only takes for its state does not lose that in silence."""

from state.counting import feed, totals

KEEPS_A_VALUE = """
    class Count(Bolt):
        seen = None
        def process(self, tup):
            if self.seen is None:
                self.seen = self.state.setdefault("seen", [])
            self.seen.append(tup[0])
            if first_time("fail"):
                raise ValueError("once")
            {then}
    Count().run()
"""
REPLACES_THE_STATE = """
    class Count(Bolt):
        def process(self, tup):
            self.state = {"last": tup[0]}
    Count().run()
"""


def run(project, code, status=0):
    project.bolt("count", code, inputs=[{"from": "words"}], fields=["word"], stateless=True)
    feed(project, "abc")
    return project.run(status=status)


def test_a_value_that_only_an_undone_call_had_stored_restarts_the_process(counter):
    assert "cannot undo" in run(counter, KEEPS_A_VALUE.format(then="pass"))
    assert sorted(totals(counter.folder / "state")["seen"]) == ["a", "b", "c"]


def test_such_a_value_may_be_stored_again(counter):
    log = run(counter, KEEPS_A_VALUE.format(then='self.state["seen"] = self.seen'))
    assert "cannot undo" not in log
    assert sorted(totals(counter.folder / "state")["seen"]) == ["a", "b", "c"]


def test_replacing_the_state_after_the_start_ends_the_run(counter):
    assert "which would not be saved" in run(counter, REPLACES_THE_STATE, status=1)
