"""Folders depend on each other only as the table in docs/architecture.md allows."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ROWS = re.findall(r"^\| `(\w+)/` \|.*\|(.*)\|$", (ROOT / "docs/architecture.md").read_text(), re.M)
MAY_USE = {folder: re.findall(r"`(\w+)`", uses) for folder, uses in ROWS}
MAY_USE["cli"] = [folder for folder in MAY_USE if folder != "cli"]


def reach(folder):
    return {folder}.union(*map(reach, MAY_USE[folder]))


def trespasses(folder, source):
    """A quoted name without a folder is a file that the build makes."""
    included = re.findall(r'^\s*#\s*include\s*["<]([^">]*/[^">]*)[">]', source, re.M)
    ours = [name for name in included if ".." in name or (ROOT / name).exists()]
    return [name for name in ours if ".." in name or name.split("/")[0] not in reach(folder)]


def test_the_table_has_every_folder_of_the_product():
    with_c = {path.relative_to(ROOT).parts[0] for path in ROOT.glob("*/*.[ch]")}
    assert with_c - {"bench", "build", "tests"} <= set(MAY_USE)


@pytest.mark.parametrize("folder", MAY_USE)
def test_a_folder_includes_only_what_it_may(folder):
    found = {
        str(path.relative_to(ROOT)): names
        for path in (ROOT / folder).rglob("*.[ch]")
        if (names := trespasses(folder, path.read_text()))
    }
    assert found == {}


def test_what_counts_as_a_trespass():
    names = ["base/bytes.h", "sys/stat.h", "log/store.h", "schema/../log/store.h"]
    assert trespasses("launch", "".join(f'#include "{name}"\n' for name in names)) == names[2:]
