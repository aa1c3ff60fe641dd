"""Builds the packages of Go components, without holding up the worker's loop."""

import tempfile
from pathlib import Path

from anybolt.worker.launch import Launch
from anybolt_bridge.child import Child, describe_status
from anybolt_bridge.guardian import Guardian


class BuildError(Exception):
    """The message has what the compiler said."""


class GoBuilds:
    """A package is built once, so an edit during the run does not reach a restarted process."""

    def __init__(self, scratch: Path, guardian: Guardian) -> None:
        self._scratch, self._guardian = scratch, guardian
        self._builds: dict[object, _Build] = {}

    @property
    def is_busy(self) -> bool:
        return any(build.status is None for build in self._builds.values())

    def binary_for(self, launch: Launch) -> Path | None:
        """None until it is built. Keep asking, since that also reads the compiler's output."""
        key = launch.go_package, frozenset(launch.env.items())
        if key not in self._builds:
            self._builds[key] = _Build(launch, self._scratch, self._guardian)
        return self._builds[key].poll()

    def close(self) -> None:
        for build in self._builds.values():
            build.close()


class _Build:
    def __init__(self, launch: Launch, scratch: Path, guardian: Guardian) -> None:
        assert launch.go_package
        self._package = launch.go_package
        self._binary = Path(tempfile.mkdtemp(prefix="go-", dir=scratch), self._package.name)
        self._output: list[str] = []
        self.status: int | None = None
        # `go run` keeps the linked program in Go's cache, where `go build` would link it each time.
        command = ["go", "run", "-exec", "cp", ".", str(self._binary)]
        self._child = Child(
            command, cwd=str(self._package), env=launch.env, stdio=None, guardian=guardian
        )

    def poll(self) -> Path | None:
        if self.status is None:
            has_ended = self._child.status() is not None
            self._output += self._child.read_log(last=has_ended) or ()
            if not has_ended:
                return None
            self.close()
        if self.status:
            what = f"the Go build in {self._package} {describe_status(self.status)}:"
            raise BuildError("\n".join([what, *self._output]))
        return self._binary

    def close(self) -> None:
        if self.status is None:
            self.status = self._child.destroy()
