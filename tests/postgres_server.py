"""A real PostgreSQL server of the tests' own, that listens on loopback alone and wants a password.

Tests that use it are `external`. It needs Debian's package `postgresql`, or `initdb` on the PATH.
"""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from anybolt_bridge.guardian import Guardian
from support import start_server, wait_until

USER, PASSWORD = "tester", "open-sesame-0815"


def _programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    assert initdb, "this needs PostgreSQL: apt-get install postgresql"
    return Path(initdb).resolve().parent


class Postgres:
    """`with Postgres() as server:` makes a new cluster, and removes it at the end.

    `url` reaches its database `postgres` as a superuser. Keywords are the server's settings.
    """

    def __init__(self, **settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = self.url_for()
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "dynamic_shared_memory_type": "mmap",  # a crash leaves nothing outside the folder
            **settings,
        }
        self._process = None

    def __enter__(self):
        # Not under pytest's folders, which the server's user may not enter.
        self._folder = Path(tempfile.mkdtemp(prefix="anybolt-postgres-"))
        self._guardian = Guardian(str(self._folder))
        self._data = self._folder / "data"
        self._as_owner = {"cwd": self._folder}
        try:
            if os.geteuid() == 0:  # PostgreSQL refuses to run as root
                nobody = pwd.getpwnam("nobody")
                os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
                self._as_owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid}
            (self._folder / "password").write_text(PASSWORD)
            self._run(
                *(_programs() / "initdb", "--pgdata", self._data, "--no-sync"),
                *("--username", USER, "--pwfile", "password", "--auth", "scram-sha-256"),
                *("--encoding", "UTF8", "--locale", "C"),
            )
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.stop(crash=True)
        self._guardian.close()

    def url_for(self, user=USER, password=PASSWORD, database="postgres"):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def connect(self, **options):
        return psycopg.connect(self.url, **{"autocommit": True} | options)

    def sql(self, statement, values=None):
        """Run it on a new connection, and return its rows, if it has any."""
        with self.connect() as connection:
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description is not None else None

    def start(self):
        """Return once it serves. After `stop`, it has the same port and data."""
        log = self._folder / "log"
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        command = [_programs() / "postgres", "-D", self._data, *settings]
        self._process = start_server(command, log, self._guardian, **self._as_owner)

        def serves():
            assert self._process.poll() is None, log.read_text()[-3000:]
            try:
                return self.sql("select 1")
            except psycopg.OperationalError:
                return False

        wait_until(serves)

    def stop(self, crash=False):
        """A crash ends each process at once, so what was not yet in the log on disk is lost."""
        if process := self._process:
            self._process = None
            process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            process.wait()
            self._guardian.release(process.pid)

    def restart(self, crash=False):
        self.stop(crash)
        self.start()

    @contextmanager
    def frozen(self):
        """The server and its clients' sessions answer nothing, though their sockets stay open."""
        sessions = self.sql(
            "select pid from pg_stat_activity"
            " where backend_type = 'client backend' and pid <> pg_backend_pid()"
        )
        self._signal([self._process.pid, *(pid for (pid,) in sessions)], signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal([self._process.pid, *(pid for (pid,) in sessions)], signal.SIGCONT)

    @staticmethod
    def _signal(pids, number):
        for pid in pids:
            try:
                os.kill(pid, number)
            except ProcessLookupError:  # that session has ended since
                continue

    def _run(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, **self._as_owner)
        assert done.returncode == 0, done.stdout + done.stderr
