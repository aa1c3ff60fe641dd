"""Says where to get the scripts that a Storm project does not hold, since its jar gains them."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

_VERSION = "2.8.3"
_ARTIFACTS = {
    "storm.py": "multilang-python",
    "storm.js": "multilang-javascript",
    "storm.rb": "multilang-ruby",
    # The examples in Flux's manual run these two.
    "randomsentence.js": "flux-wrappers",
    "splitsentence.py": "flux-wrappers",
}
# What each interpreter says when it lacks the library.
_NOT_FOUND = {
    "storm.py": re.compile(r"Error: No module named '?(?P<folder>)storm'?$"),
    "storm.js": re.compile(r"Cannot find module '(?P<folder>[./][^']*?)storm(?<=/storm)(\.js)?'"),
    "storm.rb": re.compile(r"cannot load such file -- (?P<folder>.*/)storm(\.rb)? "),
}


def jar_advice(path: Path) -> str | None:
    """How to get the file, if one of Storm's jars has it."""
    if not (artifact := _ARTIFACTS.get(path.name)):
        return None
    name = f"org.apache.storm:{artifact}:{_VERSION}"
    folder = shlex.quote(os.path.realpath(path.parent))
    # Maven runs in an empty folder, since in the project's it would first read the pom.
    return (
        f"Storm takes {path.name} from the jar {name}, which is on Maven Central. To get it:\n"
        f'(cd "$(mktemp -d)" && mvn -q dependency:copy -Dartifact={name} -DoutputDirectory=.'
        f" && unzip -j *.jar resources/{path.name} -d {folder})"
    )


def missing_library(stderr: Sequence[str], command: Sequence[str], cwd: str) -> str | None:
    """The advice for a process that ended for want of Storm's multilang library.

    Only the interpreter knows where it looks, so validation cannot tell.
    """
    for name, pattern in _NOT_FOUND.items():
        for found in filter(None, map(pattern.search, stderr)):
            # Ruby starts from the working directory, and the others from the script.
            scripts = [word for word in command if word.endswith(Path(name).suffix)]
            beside = os.path.dirname(scripts[0]) if scripts and name != "storm.rb" else ""
            return jar_advice(Path(cwd, beside, found["folder"], name))
    return None
