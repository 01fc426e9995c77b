"""A real PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from support.programs import free_port, program


class Postgres:
    def __init__(self):
        self._programs = Path(program("initdb")).resolve().parent
        self._folder = Path(tempfile.mkdtemp(prefix="memoryd-postgres-"))
        self._port = free_port()
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--username=memoryd", "--auth=trust", "--no-sync", "--encoding=UTF8")
        self.start()

    def _run(self, name, *arguments):
        """Popen's `user` takes a full fork, which crashes while other threads are in gRPC."""
        user = ["runuser", "-u", self._user, "--"] if self._user else []
        command = [*user, self._programs / name, "-D", self._folder / "data", *arguments]
        subprocess.run(command, check=True, cwd=self._folder, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self._port} -k {self._folder} -h 127.0.0.1"
        self._run("pg_ctl", "start", "-o", options, "-l", self._folder / "log")

    def stop(self):
        """As a crash does: without a checkpoint, and without a word to its clients."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    @property
    def pid(self):
        return int((self._folder / "data/postmaster.pid").read_text().split()[0])

    def url(self, database):
        return f"postgresql://memoryd@127.0.0.1:{self._port}/{database}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def close(self):
        self.stop()
        shutil.rmtree(self._folder)
