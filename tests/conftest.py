import contextlib
import os

import pytest

# Users don't have these set. The first hides buffering faults and the second slows every start.
os.environ.pop("PYTHONUNBUFFERED", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def anybolt_home(monkeypatch, tmp_path_factory):
    """Each test has its own running topologies."""
    home = tmp_path_factory.mktemp("h")
    monkeypatch.setenv("ANYBOLT_HOME", str(home))
    return home


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"under CI a skipped test fails: {report.longrepr}"
    return report


@pytest.fixture
def closed_at_end():
    """Gives back what it is given, and closes that when the test is over."""
    with contextlib.ExitStack() as stack:
        yield lambda host: stack.enter_context(contextlib.closing(host))
