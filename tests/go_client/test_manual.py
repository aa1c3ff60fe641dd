"""The examples of docs/go-client.md compile, and all but the one for PostgreSQL run."""

import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from runtime.project import Project
from support import REPO, anybolt, read_jsonl, write_files

pytestmark = pytest.mark.external


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    manual = (REPO / "docs/go-client.md").read_text()
    files = dict(re.findall(r"```\w+\n(?://|#) (\S+)\n(.*?)```", manual, re.S))
    assert len(files) == manual.count("```go\n") + manual.count("```yaml\n")
    write_files(folder, files | {"go.mod": "module manual\n\ngo 1.23\n"})
    shutil.copy(REPO / "clients/go/go.sum", folder)
    commands = re.search(r"```sh\n(.*?)```", manual, re.S)[1].replace("PATH/TO/anybolt", str(REPO))
    subprocess.run(["sh", "-ec", commands], cwd=folder, check=True)
    return folder


def test_every_example_compiles_and_is_formatted(module):
    subprocess.run(["go", "vet", "./..."], cwd=module, check=True)
    assert subprocess.check_output(["gofmt", "-l", "."], cwd=module) == b""


def test_the_word_count_goes_on_from_its_state(module):
    for text in ("to be or not to\n", "to be or not to\nbe\n"):
        (module / "book.txt").write_text(text)
        anybolt("run", "words.yaml", cwd=module)
    totals = [f"{row['word']} {row['n']}" for row in read_jsonl(module / "totals.jsonl")]
    assert totals == ["to 1", "be 1", "or 1", "not 1", "to 2", "be 2"]


def test_the_numbers_are_summed(module, tmp_path):
    project = Project(tmp_path)
    project.topology["state"] = "state"
    project.spout("numbers", go=str(module / "numbers"), fields=["n"])
    project.bolt("sum", go=str(module / "sum"), fields=["sum"], stateless=True)
    project.sink()
    project.run()
    assert sum(project.output()) == sum(range(1000))


def test_long_lines_are_fetched_at_once(module, tmp_path):
    together = threading.Barrier(3, timeout=60)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            together.wait()
            self.send_response(int(self.path[1:]))
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        urls = [f"http://127.0.0.1:{server.server_port}/{code}" for code in (200, 404, 503)]
        project = Project(tmp_path)
        project.lines(0)
        (tmp_path / "in.txt").write_text("\n".join(["short", *urls, ""]))
        project.bolt("long", go=str(module / "long"), fields=["line"], config={"least": 6})
        project.bolt("fetch", go=str(module / "fetch"), fields=["status"])
        project.sink()
        try:
            project.run()
        finally:
            server.shutdown()
    assert sorted(project.output()) == [200, 404, 503]
