import os
import re
import subprocess
import sys
from pathlib import Path

from support import REPO

README = (REPO / "README.md").read_text()


def test_the_readmes_three_jobs_work_as_written(tmp_path):
    (topology,) = re.findall(r"```yaml\n(.*?)```", README, re.S)
    (tmp_path / "errors.yaml").write_text(topology)
    _, *sessions = re.findall(r"```sh\n(.*?)```", README, re.S)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    counted, wrapped, checked = [
        subprocess.check_output(["bash", "-ec", commands], cwd=tmp_path, env=env, text=True)
        for commands in sessions
    ]
    assert '"count":' in counted
    assert wrapped == '{"message":"disk full"}\n'
    assert re.search(r": \d+ pass \(", checked)


def test_every_link_in_the_manual_leads_somewhere():
    for page in [REPO / "README.md", *REPO.glob("docs/*.md"), *REPO.glob("protocol_spec/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
        for path, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if section:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings]
                assert section in slugs, f"{page.name}: {path}#{section}"
