"""Other people's Storm clients and stream processors, installed into .cache/ on first use.

Tests that call these are `external`. Run this file to install all that the tests need.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

CACHE = Path(__file__).resolve().parents[1] / ".cache" / "third-party"
STORM_VERSION = "2.8.3"
# Put before a command, this gives it a loopback and no other network. Storm's embedded ZooKeeper
# listens on every interface and lets anyone in, Flink opens ports, and Pathway can send reports.
OFFLINE = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
OFFLINE += ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def _installed(name, install):
    """The folder that `install` fills, once, however many processes ask at the same time."""
    folder = CACHE / name
    finished = folder / ".installed"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            finished.touch()
    return folder


def _run(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}\n{result.stderr}"


def _environment(name, *pip_installs):
    def install(folder):
        _run(sys.executable, "-m", "venv", "--without-pip", folder)
        for arguments in pip_installs:
            pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
            _run(*pip, "install", "--quiet", *arguments.split())

    return _installed(name, install) / "bin" / "python"


def pystorm_python():
    """An interpreter that has pystorm, with msgpack."""
    return _environment("pystorm", "pystorm==3.1.4 msgpack")


def streamparse_python():
    """An interpreter that has streamparse, with msgpack. `sparse` is beside it."""
    return _environment("streamparse", "setuptools<80 msgpack streamparse==5.0.1")


def pyleus_python():
    """An interpreter that has pyleus. Components need --pyleus-config '{"serializer":"json"}'."""
    # pyleus imports pkg_resources, and pins libraries that its components never load.
    return _environment(
        "pyleus",
        "setuptools<80 wheel six msgpack PyYAML",
        "--no-deps --no-build-isolation pyleus==0.3.0",
    )


def pathway_python():
    """Start it only under OFFLINE."""
    pins = (f"opentelemetry-{it}==1.38.0" for it in ("sdk", "api", "exporter-otlp-proto-grpc"))
    return _environment("pathway", " ".join(["pathway==0.33.0", *pins]))


def flink_jars():
    """The jars that run Flink SQL in one JVM. Start it only under OFFLINE."""
    python = _environment("flink", "setuptools<80 wheel apache-flink==2.3.0")
    [lib] = python.parents[1].glob("lib/*/site-packages/pyflink/lib")

    # The loader unpacks the planner at every start, where the JVM's class archive cannot cover it.
    def unpack(folder):
        with zipfile.ZipFile(next(lib.glob("flink-table-planner-loader-*.jar"))) as loader:
            loader.extract("flink-table-planner.jar", folder)

    jars = [it for it in lib.glob("*.jar") if not it.match("*-loader-*") and "scala" not in it.name]
    return [*sorted(jars), _installed("flink-planner", unpack) / "flink-table-planner.jar"]


def nexmark_generator():
    """The program that prints Nexmark's events. Building it needs Rust's cargo."""

    def install(folder):
        _run("cargo", "install", "nexmark", "--version=0.2.0", "--features=bin", "--root", folder)

    return _installed("nexmark", install) / "bin" / "nexmark"


def bytewax_python():
    """An interpreter that has Bytewax, for the benchmarks."""
    return _environment("bytewax", "bytewax==0.21.1")


def storm_multilang():
    """The folder that holds Apache Storm's own storm.py, storm.js and storm.rb."""

    def install(folder):
        for language, name in [("python", "py"), ("javascript", "js"), ("ruby", "rb")]:
            artifact = f"org.apache.storm:multilang-{language}:{STORM_VERSION}"
            copy = ["dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={folder}"]
            _run("mvn", "--batch-mode", "--quiet", *copy, cwd=folder)
            with zipfile.ZipFile(folder / f"multilang-{language}-{STORM_VERSION}.jar") as jar:
                (folder / f"storm.{name}").write_bytes(jar.read(f"resources/storm.{name}"))
        # Without this, Node would take its module type from whatever package is above.
        (folder / "package.json").write_text('{"type": "commonjs"}\n')

    return _installed("multilang", install)


if __name__ == "__main__":
    for place in (pystorm_python, streamparse_python, pyleus_python, storm_multilang):
        print(place())
