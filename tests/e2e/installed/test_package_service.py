"""The package's own scripts, under real dpkg and systemd."""

import os
import platform
import shutil
from pathlib import Path

import pytest
from harness import CUSTODY, FOR_RELEASES
from runtimes.engines import call

from .parts import IN_GUEST, Service, live_sandbox, systemctl, unit

pytestmark = [*IN_GUEST, FOR_RELEASES]

PROGRAM = Path("/usr/bin/custody")
CONFIG = Path("/etc/custody/custody.conf")
CHANGED = ["/usr/bin", "/usr/lib/systemd/system", "/usr/lib/sysusers.d", "/usr/sbin", "/usr/share"]
BASE = """\
Package: base
Status: install ok installed
Architecture: all
Version: 1
Maintainer: none
Description: owns the directories that a system has already
"""


@pytest.fixture
def dpkg(tmp_path):
    """Gives the guest a package database, and layers over what is read-only."""
    database = Path("/var/lib/dpkg")
    for name in "info", "updates":
        (database / name).mkdir(parents=True)
    (database / "status").write_text(BASE)
    owned = {str(above) for path in [*CHANGED, "/etc"] for above in Path(path, "x").parents}
    (database / "info/base.list").write_text("".join(f"{path}\n" for path in owned - {"/"}))
    for number, directory in enumerate(CHANGED):
        upper, work = tmp_path / f"upper{number}", tmp_path / f"work{number}"
        upper.mkdir()
        work.mkdir()
        layers = f"lowerdir={directory},upperdir={upper},workdir={work}"
        call("mount", "-t", "overlay", "-o", layers, "overlay", directory)
    # A container's image has this to keep packages from starting services. The guest is a host.
    Path("/usr/sbin/policy-rc.d").unlink(missing_ok=True)
    yield lambda *arguments: call("dpkg", "--force-depends,bad-path", *arguments)
    print(call("journalctl", "--unit=custody", "--lines=30").stdout)
    call("umount", "--lazy", *CHANGED)
    call("chattr", "-R", "-a", "/var/lib/custody/log", expect=None)
    shutil.rmtree("/var/lib/custody", ignore_errors=True)


def test_it_starts_records_through_an_upgrade_and_leaves_the_store(dpkg):
    version = call(CUSTODY, "--version").stdout.split()[1]
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    package = Path(CUSTODY).parent / f"custody_{version}_{architecture}.deb"
    service = Service(PROGRAM)

    dpkg("--install", package)
    assert (unit("UnitFileState"), unit("StatusText")) == ("enabled", "Recording")

    settings = CONFIG.read_text() + "[log]\nhold = yes\n"
    CONFIG.write_text(settings)
    with live_sandbox(service, "upgraded", cwd="/") as act:
        act()
        before = unit("MainPID")
        dpkg("--install", package)
        assert unit("MainPID") != before
        assert os.readlink(f"/proc/{unit('MainPID')}/exe") == str(PROGRAM)
        act()
    assert CONFIG.read_text() == settings

    dpkg("--purge", "custody")
    assert systemctl("is-active", "custody", expect=None) == "inactive"
    assert not list(Path("/sys/fs/bpf").glob("custody-*"))
    assert not list(Path("/etc/systemd/system").glob("*/custody.service"))
    assert not PROGRAM.exists() and not CONFIG.exists()
    assert Service(CUSTODY).verify()["verdict"] == "intact"
