"""The manual's examples, in both languages."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from support import REPO, anybolt, read_jsonl, write_files

BLOCKS = re.findall(r"```\w+\n(.*?)```", (REPO / "docs/functions.md").read_text(), re.S)
FILES = {block.split()[1]: block for block in BLOCKS[:-1]}


def in_language(text, language):
    return re.sub(r'python: ("?\w+)\.py', r"node: \1.mjs", text) if language == "node" else text


@pytest.mark.parametrize("language", ["python", "node"])
def test_the_word_count_goes_on_in_a_second_run(tmp_path, language):
    write_files(tmp_path, FILES | {"words.yaml": in_language(FILES["words.yaml"], language)})
    for text in ("to be\n", "to be\nor to\n"):
        write_files(tmp_path, {"book.txt": text})
        anybolt("run", tmp_path / "words.yaml")
    totals = [(row["word"], row["n"]) for row in read_jsonl(tmp_path / "totals.jsonl")]
    assert totals == [("to", 1), ("be", 1), ("or", 1), ("to", 2)]


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.path.encode())


@pytest.mark.parametrize("language", ["python", "node"])
def test_the_service_is_called_with_the_options(project, language, monkeypatch):
    write_files(project.folder, FILES | {"hits": '{"ip": "1"}\n{"ip": "a&b"}\n'})
    options = {"path": "hits", "format": "jsonl"}
    project.spout("hits", fields=["ip"], **{"use": "read_file", "with": options})
    project.bolt("geo", **yaml.safe_load(in_language(BLOCKS[-1], language))["geo"])
    project.sink()
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("GEO_URL", f"http://127.0.0.1:{server.server_port}")
        project.run()
        server.shutdown()
    assert project.output() == ["1", "/city?ip=1&lang=en", "a&b", "/city?ip=a%26b&lang=en"]
