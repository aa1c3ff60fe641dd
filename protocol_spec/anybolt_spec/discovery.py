"""Finding, by trial, what an existing component refuses to run without."""

from contextlib import suppress
from dataclasses import replace

from anybolt_spec.errors import CannotRun, Gone, Violation
from anybolt_spec.events import Error, Verdict
from anybolt_spec.host import Bench
from anybolt_spec.roles import BoltHost, make_host
from anybolt_spec.subject import Variant

WIDEST = 8


def with_everything(bench: Bench, role: str, variant: Variant) -> Bench:
    """Offer all extensions to one that exits without them: a position, a window or a sink may."""
    component = bench.subject.component
    if component is None:
        return bench
    plain = make_host(bench, variant, "N2", role)
    if plain.setting.offer is None:
        return bench
    with plain.cleanup:
        try:
            plain.start()
            return bench
        except Gone:
            pass
        except (Violation, CannotRun):
            return bench
    subject = replace(bench.subject, component=replace(component, needs_everything=True))
    guess = replace(bench, subject=subject)
    host = make_host(guess, variant, "N2", role)
    with host.cleanup, suppress(Violation, CannotRun):
        host.start()
        return guess
    return guess if host.has_replied and (host.reply.steps or host.reply.exact) else bench


def with_outputs(bench: Bench, role: str, variant: Variant) -> Bench:
    """Declare the default stream, at a width that works, if the component fails with none."""
    component = bench.subject.component
    if component is None or component.outputs is not None:
        return bench
    fields = [f"field{number}" for number in range(1, WIDEST + 1)]
    for outputs in [None, *({"default": fields[:width]} for width in range(1, WIDEST + 1))]:
        subject = replace(bench.subject, component=replace(component, outputs=outputs))
        guess = replace(bench, subject=subject)
        host = make_host(guess, variant, "M2", role)
        with host.cleanup:
            try:
                host.start()
                host.work()
                if isinstance(host, BoltHost):
                    host.ping(host.wire.signal("tick"))
                if not host.since(0, Error):
                    return guess
            except (Violation, CannotRun):
                # A refusal shows as a fail or an exit. All else is for the cases to report.
                has_failed = any(each.verb == "fail" for each in host.since(0, Verdict))
                if not host.has_replied or not (has_failed or host.link.is_closed):
                    break
    return bench
