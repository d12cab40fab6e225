"""A home's private Postgres server. It listens only on a Unix socket in a folder that only its owner can enter."""

from __future__ import annotations

import os
import shutil
import stat
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil
import sqlalchemy as sa
from filelock import FileLock

from lungops.digests import digest
from lungops.errors import LungopsError, Outage
from lungops.warehouse.programs import postgres_program

OWNER = "lungops_owner"
PORT = 5432
"""Only names the socket. It is explicit so that a user's PGPORT does not count."""
NOBODY = 65534
IN_NAMESPACE = ("unshare", "--user", "--map-user=1000", "--map-group=1000")
# The capability lets it pass root's folders above the home, whose permissions are not ours to loosen.
AS_NOBODY = (
    *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"),
    *("--inh-caps=+dac_override", "--ambient-caps=+dac_override", "--securebits=+no_setuid_fixup"),
)


@dataclass(frozen=True)
class PrivateServer:
    folder: Path

    @property
    def data(self) -> Path:
        return self.folder / "data"

    def start(self) -> sa.URL:
        """Make and start the server as far as needed, and return the address of its `postgres` database."""
        with FileLock(self.folder / "start.lock"):
            if not self.data.exists():
                self._initialise()
            sockets = self._running_at() or self._launch()
        query = {"host": str(sockets), "port": str(PORT)}
        return sa.URL.create("postgresql+psycopg2", OWNER, database="postgres", query=query)

    def stop(self) -> bool:
        """Stop the server, and return whether it ran."""
        with FileLock(self.folder / "start.lock"):
            sockets = self._running_at()
            if sockets:
                self._run("pg_ctl", "stop", "--pgdata", self.data, "--mode=fast", "-t600")
                shutil.rmtree(sockets, ignore_errors=True)
        return sockets is not None

    def _running_at(self) -> Path | None:
        """Return the running server's socket folder. Remove a lock file that another process would keep alive."""
        lock = self.data / "postmaster.pid"
        lines = lock.read_text().splitlines() if lock.exists() else []
        if len(lines) < 5 or not psutil.pid_exists(int(lines[0])):
            return None
        process, data = psutil.Process(int(lines[0])), Path(lines[1])
        is_copied = data.exists() and not data.samefile(self.data)
        is_reused_pid = process.name() != "postgres" or process.status() == psutil.STATUS_ZOMBIE
        if is_copied or is_reused_pid:
            lock.unlink()
            return None
        return Path(lines[4])

    def _initialise(self) -> None:
        partial = self.folder / "data.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(mode=0o700)
        _hand_over(partial)
        options = ("--encoding=UTF8", "--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8")
        self._run("initdb", "--pgdata", partial, f"--username={OWNER}", "--auth=trust", *options)
        partial.rename(self.data)

    def _launch(self) -> Path:
        sockets = _socket_folder(self.data)
        _hand_over(self.data)
        # Statements hold patients' data, so the log leaves them out.
        options = f"-p {PORT} -h '' -k {sockets} -c log_min_error_statement=panic -c log_error_verbosity=terse"
        self._run("pg_ctl", "start", "--pgdata", self.data, "--log", self.folder / "log", "-t600", "-o", options)
        return sockets

    def _run(self, program: str, *arguments: str | Path) -> None:
        command = [*_unprivileged(), postgres_program(program), *arguments]
        # Its own session keeps Ctrl-C in a command from reaching the server.
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd="/", start_new_session=True
        )
        if result.returncode:
            raise Outage(f"Postgres' {program} failed: {result.stderr.strip()}\nIts log is {self.folder / 'log'}.")


def _socket_folder(data: Path) -> Path:
    """Return a short private path: a socket's path is limited to about 100 bytes, which a deep home exceeds."""
    parent = Path(f"/tmp/lungops-{os.geteuid()}")
    parent.mkdir(mode=0o700, exist_ok=True)
    found = parent.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise LungopsError(f"{parent} is not a folder for you alone, so it cannot hold Postgres' socket. Remove it.")
    folder = parent / digest(str(data), data.stat().st_ino)[:16]
    shutil.rmtree(folder, ignore_errors=True)  # A killed server leaves its lock there.
    folder.mkdir(mode=0o700)
    return folder


@cache
def _unprivileged() -> tuple[str, ...]:
    """Return the words that run a program as someone other than root, whom Postgres refuses."""
    if os.geteuid() != 0:
        return ()
    has_namespaces = subprocess.run([*IN_NAMESPACE, "true"], capture_output=True).returncode == 0
    return IN_NAMESPACE if has_namespaces else AS_NOBODY


def _hand_over(data: Path) -> None:
    """Give root's data directory to the user who will run the server."""
    user = NOBODY if _unprivileged() == AS_NOBODY else 0
    if _unprivileged() and data.stat().st_uid != user:
        for path in (*data.rglob("*"), data):
            os.chown(path, user, user, follow_symlinks=False)
