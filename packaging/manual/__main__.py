"""Writes the man pages, completions and JSON Schema of a built program: manual PROGRAM DIRECTORY"""

import shutil
import sys
from pathlib import Path

import completions
import man_pages
from help_text import ask, read_program


def main(binary: str, directory: Path) -> None:
    program = read_program(binary)
    files = {f"man1/{name}.1": page for name, page in man_pages.pages(program).items()}
    files["bash/custody"] = completions.bash(program)
    files["zsh/_custody"] = completions.zsh(program)
    files["fish/custody.fish"] = completions.fish(program)
    # The last, since the build takes it as the sign that all were written.
    files["record.schema.json"] = ask(binary, "schema")
    shutil.rmtree(directory / "man1", ignore_errors=True)
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")


if len(sys.argv) != 3:
    sys.exit(__doc__)
main(sys.argv[1], Path(sys.argv[2]))
