"""Runs programs while the collector cannot look, and reads what it then says of their files."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from harness import PATIENCE, wait_for, where

FIELDS = "sha256", "reason", "script_sha256", "script_reason"


def sha256sum(path):
    with open(path, "rb") as file:
        return subprocess.check_output(["sha256sum"], stdin=file, text=True).split()[0]


def write_program(path, content):
    path.write_bytes(content)
    path.chmod(0o755)
    return path


def variant(mark, model="true"):
    """A program that differs from other variants only in its last bytes."""
    return Path(shutil.which(model)).read_bytes() + f"{mark:>8}".encode()


def completed(records):
    """Each exec that succeeded, with what its one `digest` record adds."""
    execs = {r["n"]: dict(r) for r in where(records, op="exec", error=None)}
    digests = where(records, op="digest")
    assert len({digest["cause_n"] for digest in digests}) == len(digests)
    for digest in digests:
        cause = execs[digest["cause_n"]]
        assert (digest["cause_seq"], digest["path"]) == (cause["seq"], cause["path"])
        assert digest.get("script") == cause.get("script")
        cause |= {field: digest[field] for field in FIELDS if field in digest}
    for cause in execs.values():
        assert ("sha256" in cause) != ("reason" in cause), cause
        assert ("script_sha256" in cause) + ("script_reason" in cause) == ("script" in cause), cause
    return list(execs.values())


def verdicts(records, name):
    """For each run of the executable or script of this name: its digest, or why it has none."""
    said = []
    for record in completed(records):
        for path, stem in ("path", ""), ("script", "script_"):
            if os.path.basename(record.get(path, "")) == name:
                said.append(record.get(f"{stem}sha256") or record[f"{stem}reason"])
    return said


def collector_of(store):
    return json.loads(store.custody("status", "--json").stdout)["collector_pid"]


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text(), "the process to stop")
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


class Shell:
    """A sandbox that runs one line of commands at a time."""

    def __init__(self, store, directory, name="shell", before=(), **options):
        self.store, self.name = store, name
        self.process = subprocess.Popen(
            store.argv("run", "--name", name, "--", *before, "sh", "-e"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=directory,
            **options,
        )
        self.do(":")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.finish()

    def do(self, commands):
        print(f"{commands}\necho done", file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n", commands

    def unwatched(self, commands):
        """So the collector reads the execs only once all the commands have run."""
        with stopped(collector_of(self.store)):
            self.do(commands)

    def records(self):
        return self.store.query("--sandbox", self.name)

    def await_digest(self, name):
        def told():
            paths = [r.get("script", r["path"]) for r in where(self.records(), op="digest")]
            return name in map(os.path.basename, paths)

        wait_for(told, f"the digest of {name}")

    def finish(self):
        if self.process.returncode is None:
            self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0
