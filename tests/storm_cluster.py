"""Apache Storm's LocalCluster, from Maven Central, in a network namespace with no route out.

It needs Linux, Java 17, Maven and iproute2. Run this file to install Storm into .cache/.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

from support import wait_until
from third_party import OFFLINE, STORM_VERSION, _installed, _run

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>anybolt</groupId><artifactId>storm-jars</artifactId><version>0</version>
  <dependencies><dependency>
    <groupId>org.apache.storm</groupId><artifactId>storm-server</artifactId>
    <version>{STORM_VERSION}</version>
  </dependency></dependencies>
</project>"""
_MAIN = Path(__file__).parent / "storm" / "Cluster.java"


def storm_jars():
    def install(folder):
        maven = ["mvn", "--batch-mode", "--quiet", f"-DoutputDirectory={folder}"]
        for name in ("flux-core", "flux-wrappers"):  # they hold all that they need but Storm
            artifact = f"-Dartifact=org.apache.storm:{name}:{STORM_VERSION}"
            _run(*maven, "dependency:copy", artifact, cwd=folder)
        (folder / "pom.xml").write_text(_POM)
        _run(*maven, "dependency:copy-dependencies", cwd=folder)

    return sorted(_installed(f"storm-{STORM_VERSION}", install).glob("*.jar"))


class Storm:
    """A running cluster. Components start in a copy of `resources`, as from a topology's jar."""

    def __init__(self, resources, scratch, java_options=(), env=os.environ):
        home = scratch / "storm"
        shutil.copytree(resources, home / "jar" / "resources")
        # Storm unpacks the first jar on the class path that has resources/.
        jars = [shutil.make_archive(str(home / "topology"), "zip", home / "jar"), *storm_jars()]
        jars[0] = Path(jars[0]).rename(home / "topology.jar")
        (home / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
        java = [
            "java",
            f"-Djdk.net.hosts.file={home / 'hosts'}",  # in place of DNS
            f"-Djava.io.tmpdir={home}",
            f"-Dstorm.home={home}",
            *java_options,
            *("-cp", os.pathsep.join(map(str, jars))),
        ]
        # As on a supervisor where anybolt is installed: `python3` and `anybolt` are ours.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        self._log = home / "log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [*OFFLINE, *java, _MAIN],
                cwd=home,
                env=env | {"PATH": path},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
                start_new_session=True,
            )

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def submit(self, flux_path):
        print(flux_path, file=self._process.stdin, flush=True)

    def wait_until(self, condition, timeout=300):
        """Whatever is fatal to a worker ends the whole of a local cluster."""

        def holds():
            assert self._process.poll() is None, "Storm has died"
            return condition()

        try:
            return wait_until(holds, timeout)
        except AssertionError as error:
            error.add_note(f"Storm's log ends with:\n{self.log[-8000:]}")
            raise

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()


if __name__ == "__main__":
    print(storm_jars()[0].parent)
