import ast
import re
import runpy
import shutil
import subprocess
import sys
from collections import Counter

from msgspec.structs import replace

from anybolt import LocalCluster, load_topology
from support import REPO, anybolt, wait_until, write_files

WORDCOUNT = REPO / "examples" / "wordcount"


def reported(log):
    return {word: int(count) for word, count in re.findall(r"report\[\d+\]: (\w+): (\d+)", log)}


def test_the_demo_charts_the_commonest_words_of_the_manual():
    pages = [*REPO.glob("docs/*.md"), *REPO.glob("protocol_spec/*.md")]
    words = Counter(re.findall(r"[^\W\d_]{4,}", " ".join(it.read_text() for it in pages).lower()))
    chart = anybolt("run", REPO / "examples/demo/topology.yaml").stdout
    rows = [(word, int(count)) for word, count, _ in map(str.split, chart.splitlines())]
    assert [count for _, count in rows] == [count for _, count in words.most_common(12)]
    assert all(words[word] == count for word, count in rows)


def test_the_plain_word_count_is_one_topology_in_yaml_and_in_python():
    listed = re.search(r"SENTENCES = (\[.*?\])", (WORDCOUNT / "sentences.py").read_text(), re.S)
    expected = Counter(" ".join(ast.literal_eval(listed[1])).split())
    built = runpy.run_path(WORDCOUNT / "topology.py")["topology"]
    assert built == replace(load_topology(WORDCOUNT / "topology.yaml"), file=None)
    assert reported(anybolt("run", WORDCOUNT / "topology.yaml").stderr) == expected
    program = [sys.executable, WORDCOUNT / "topology.py"]
    assert reported(subprocess.run(program, capture_output=True, text=True).stderr) == expected


def test_a_tutorial_word_count_that_never_ends_or_acks_is_killed_with_its_totals(tmp_path, capfd):
    shutil.copytree(WORDCOUNT, tmp_path, dirs_exist_ok=True)
    endless = """
        from anybolt_client import Spout

        class Endless(Spout):
            emitted = 0
            def next_tuple(self):
                self.emitted += 1
                self.emit(["my dog has fleas"], tup_id=self.emitted)
            def cleanup(self):
                open("emitted", "w").write(str(self.emitted))

        Endless().run()
    """
    report = (WORDCOUNT / "report.py").read_text()
    settings = "config: {topology.message.timeout.secs: 5, topology.max.spout.pending: 5000}\n"
    write_files(
        tmp_path,
        {
            "sentences.py": endless,
            "report.py": report.replace("self.ack(tup)", "open('started', 'w').close()"),
            "topology.yaml": (WORDCOUNT / "topology.yaml").read_text() + settings,
        },
    )
    with LocalCluster() as cluster:
        cluster.submit(load_topology(tmp_path / "topology.yaml"))
        wait_until((tmp_path / "started").exists)
        assert cluster.kill("wordcount").status == 0
    emitted = int((tmp_path / "emitted").read_text())
    assert reported(capfd.readouterr().err) == dict.fromkeys(["my", "dog", "has", "fleas"], emitted)
