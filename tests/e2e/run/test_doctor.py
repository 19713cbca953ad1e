import json
import os
import subprocess

import pytest
from harness import CUSTODY

from run.host import AS_NOBODY

pytestmark = pytest.mark.ebpf


def results(done):
    report = json.loads(done.stdout)
    return report["can_record"], {check["name"]: check for check in report["checks"]}


def test_a_host_that_can_record(store):
    assert "custody can record on this host" in store.custody("doctor").stdout
    can_record, checks = results(store.custody("doctor", "--json"))
    assert can_record
    assert {checks[name]["result"] for name in ("kernel", "cgroups", "sensor", "store")} == {"ok"}
    assert os.uname().release in checks["kernel"]["detail"]
    assert not store.path.exists()


def test_it_says_why_a_tier_does_not_load(store):
    def sensor(tier):
        env = os.environ | {"CUSTODY_TIER": tier}
        return results(store.custody("doctor", "--json", env=env, expect=None))[1]["sensor"]

    hook = sensor("hook")
    assert sensor("trace")["detail"] == "the trace tier loads"
    if hook["result"] == "ok":
        assert sensor("auto")["detail"] == "the hook tier loads"
    else:
        assert sensor("auto")["detail"] == f"the trace tier loads; hook does not: {hook['detail']}"
        refused = store.run("true", env=os.environ | {"CUSTODY_TIER": "hook"}, expect=125)
        assert hook["detail"] in refused.stderr


def test_an_unknown_tier_is_refused(store):
    refused = store.run("true", env=os.environ | {"CUSTODY_TIER": "lsm"}, expect=125)
    assert "CUSTODY_TIER must be auto, hook or trace, not 'lsm'" in refused.stderr


def test_an_unusable_store_is_a_warning(store):
    store.path.touch()
    store.path /= "below"
    can_record, checks = results(store.custody("doctor", "--json"))
    assert can_record
    assert checks["store"]["result"] == "warning"


def test_doctor_and_status_point_to_the_store_of_the_settings(store, tmp_path):
    (tmp_path / "settings").write_text(f"[log]\nstore = {store.path}\n")
    env = os.environ | {"CUSTODY_CONFIG": str(tmp_path / "settings"), "CUSTODY_STORE": ""}

    def ask(*words):
        return subprocess.run([CUSTODY, *words], env=env, capture_output=True, text=True)

    hint = f"the daemon's store is {store.path}, not /var/lib/custody"
    assert hint in results(ask("doctor", "--json"))[1]["store"]["detail"]
    assert hint in ask("status").stderr
    assert results(ask("doctor", "--json", "--store", tmp_path))[1]["store"]["result"] == "ok"
    assert "the daemon's store" not in ask("status", "--store", tmp_path).stderr


@pytest.mark.usefixtures("public_binary")
def test_without_root_it_says_to_use_sudo(store):
    assert "cannot record" in store.custody("doctor", expect=1, **AS_NOBODY).stdout
    can_record, checks = results(store.custody("doctor", "--json", expect=1, **AS_NOBODY))
    assert not can_record
    assert checks["sensor"]["result"] == "failed"
    assert "sudo" in checks["sensor"]["detail"]
