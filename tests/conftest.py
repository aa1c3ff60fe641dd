import contextlib
import itertools
import os
import tempfile

import pytest

# Users don't have these set. The first hides buffering faults and the second slows every start.
os.environ.pop("PYTHONUNBUFFERED", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# Maven ends before Java's optimising compiler has paid for itself.
os.environ.setdefault("MAVEN_OPTS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")

EXTERNAL_TIMEOUT = 600
_test_numbers = itertools.count()


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(config, items):
    places = {item: place for place, item in enumerate(items)}
    for item in items:
        if item.get_closest_marker("external"):
            if not item.get_closest_marker("timeout"):
                item.add_marker(pytest.mark.timeout(EXTERNAL_TIMEOUT))
            # One worker takes all of a file's, since they tend to share a server or a browser.
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))
            # They are long, so all start in the first three quarters, and short tests end the run.
            places[item] *= 0.75
    if config.getoption("loadgroup", False):
        items.sort(key=places.get)


@pytest.fixture(scope="session", autouse=True)
def temporary_folder(tmp_path_factory):
    """A run that is killed with its guardian leaves its scratch folder, so we remove them all."""
    tmp_path_factory.getbasetemp()  # pytest's own folders stay where they are
    # Not under those: the path must be short enough to hold a socket, and open to other users.
    with (
        tempfile.TemporaryDirectory(prefix="t", dir="/tmp", ignore_cleanup_errors=True) as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        os.chmod(folder, 0o1777)
        patch.setenv("TMPDIR", folder)
        yield


@pytest.fixture(autouse=True)
def anybolt_home(monkeypatch, tmp_path_factory):
    """Each test has its own running topologies."""
    # `mktemp` would list the folders of all earlier tests.
    home = tmp_path_factory.getbasetemp() / "h" / str(next(_test_numbers))
    home.mkdir(mode=0o700, parents=True)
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
