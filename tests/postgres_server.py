"""A PostgreSQL server of the tests' own, on 127.0.0.1, which they may restart."""

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
from live_support import free_port


class Postgres:
    def __init__(self, folder):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        self._pg_ctl = shutil.which("pg_ctl") or (debian and debian[-1])
        assert self._pg_ctl, "These tests need PostgreSQL's pg_ctl. Install it, as with: apt-get install postgresql"
        self._folder, self._port, self._numbers = folder, free_port(), itertools.count()
        self._user = "nobody" if os.getuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self._control("init", "-o", "--auth=trust --username=onbeat --no-sync --encoding=UTF8 --locale=C")

    def _control(self, *args):
        command = [self._pg_ctl, "-D", f"{self._folder}/data", "-s", *args]
        subprocess.run(command, check=True, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._control("start", "-l", f"{self._folder}/log", "-o", options)

    def stop(self):
        """As in a crash: the next start has to recover."""
        self._control("stop", "-m", "immediate")

    def new_database(self):
        name, server = f"test{next(self._numbers)}", f"postgresql://onbeat@127.0.0.1:{self._port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


@contextlib.contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()
