import pytest
from digested import sha256sum, verdicts, write_program

from .engines import ended

pytestmark = pytest.mark.ebpf


def test_a_container_s_own_files_are_hashed(daemon, runc, root):
    write_program(root / "box/job", b"#!/bin/sh\n/box/busybox true\n")
    daemon.start()
    runc.script("/box/job; exit 7")
    runc.run()
    records = ended(daemon)

    assert verdicts(records, "job") == [sha256sum(root / "box/job")]
    assert verdicts(records, "busybox") == [sha256sum(root / "box/busybox")] * 3
