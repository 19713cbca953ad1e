"""An installed custody under systemd, in the guest of scripts/vm --systemd."""

import contextlib
import json
import os
import subprocess

import pytest
from harness import PATIENCE, Store, wait_for, where
from runtimes.engines import call

IN_GUEST = [
    pytest.mark.systemd,
    pytest.mark.skipif(
        "CUSTODY_SYSTEMD_GUEST" not in os.environ,
        reason="it changes /etc and /var, so it runs only under scripts/vm --systemd",
    ),
]


def systemctl(*arguments, expect=0):
    return call("systemctl", *arguments, expect=expect).stdout.strip()


def unit(name):
    return systemctl("show", "--value", f"--property={name}", "custody")


class Service(Store):
    def __init__(self, program):
        super().__init__("/var/lib/custody")
        self.program = program

    def argv(self, command, *arguments):
        return [str(self.program), command, *map(os.fsdecode, arguments)]

    def status(self):
        return json.loads(self.custody("status", "--json").stdout)

    def whole(self, name):
        """The records of a sandbox, once it has ended with no gap."""

        def records():
            lines = self.custody("query", "--json", "--sandbox", name, expect=None).stdout
            found = [json.loads(line) for line in lines.splitlines()]
            return where(found, kind="sandbox", op="end") and found

        found = wait_for(records, f"the end of {name}")
        assert not where(found, kind="gap"), where(found, kind="gap")
        return found


@contextlib.contextmanager
def live_sandbox(service, name, **options):
    """Yields a function that has the sandbox make a file. It checks that each is recorded once."""
    made = []
    loop = 'while echo && read name; do : >"$name"; done'
    argv = service.argv("run", "--name", name, "--", "sh", "-c", loop)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def act():
        made.append(f"/tmp/{name}-{len(made)}")
        print(made[-1], file=process.stdin, flush=True)
        assert process.stdout.readline()

    with subprocess.Popen(argv, **pipes, **options) as process:
        assert process.stdout.readline()
        yield act
        process.stdin.close()
        assert process.wait(PATIENCE) == 0
    assert [r["path"] for r in where(service.whole(name), op="create")] == made
