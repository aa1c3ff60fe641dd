"""The `anybolt` command.

Each module here adds its commands to `app`. To keep `--help` quick, a command imports the runtime
only when it runs, or uses the public names of `anybolt`, which load on first use.
"""

import gc
import sys


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    try:
        if sys.argv[1:2] == ["run"]:
            from anybolt.cli._run import run

            sys.exit(run(sys.argv[2:]))
        from anybolt.cli._commands import dispatch

        dispatch()
    except Exception as error:
        _exit_if_expected(error)
        raise


def _exit_if_expected(error: Exception) -> None:
    """These errors are the user's to fix, so they get a message and no traceback."""
    from anybolt.cli._shared import fail, printable, refuse
    from anybolt.cluster.errors import ControlError, RefusedError
    from anybolt.topology.problems import TopologyError
    from anybolt_spec.errors import UsageError

    if isinstance(error, ControlError):
        fail(printable(f"error: {error}"), 2 if isinstance(error, RefusedError) else 1)
    if isinstance(error, TopologyError):
        refuse(error)
    if isinstance(error, UsageError):
        refuse(f"Error: {error}")
