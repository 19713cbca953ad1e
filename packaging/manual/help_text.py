"""Reads the commands and options out of the program's own help."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass, field


@dataclass
class Option:
    names: list[str]  # The letter, if it has one, and then the word.
    value: str  # What stands for its value, such as FILE; empty if it takes none.
    text: str
    choices: list[str] = field(default_factory=list)


@dataclass
class Command:
    name: str
    summary: str
    usage: str
    paragraphs: list[str]
    options: list[Option]

    @property
    def words(self) -> list[str]:
        """The fixed words that may follow it, such as `oci` after `hook`."""
        return re.findall(r"(?<![\w-])[a-z][a-z-]*", self.usage)

    @property
    def runs_a_command(self) -> bool:
        return " -- " in self.usage

    @property
    def takes_a_path(self) -> bool:
        return re.search(r"\b(PATH|CGROUP|FEED)\b", self.usage) is not None


@dataclass
class Program:
    version: str
    purpose: str
    examples: str
    commands: list[Command]


def ask(binary: str, *arguments: str) -> str:
    return subprocess.check_output([binary, *arguments], encoding="utf-8")


def read_options(text: str) -> list[Option]:
    options: list[Option] = []
    for line in text.splitlines():
        if match := re.fullmatch(r"  ((?:-\w, )?--[\w-]+)(?: ([\[A-Z]\S*))? +(\S.*)", line):
            options.append(Option(match[1].split(", "), match[2] or "", match[3]))
        elif options and line.startswith("    "):
            options[-1].text += " " + line.strip()
        else:
            sys.exit(f"this line of help is not `  --option VALUE  text`: {line}")
    return options


def choices_in(option: Option) -> list[str]:
    """A value that is shown as one letter may be listed in the text, as `a, b or c`."""
    text = option.text.replace(" (the default)", "")
    listed = re.search(r"\b([a-z]+(?:, [a-z]+)*),? or ([a-z]+)(?:$|[:,] )", text)
    return [*listed[1].split(", "), listed[2]] if listed and len(option.value) == 1 else []


def kinds_and_ops(binary: str) -> dict[str, list[str]]:
    types = [each["properties"] for each in json.loads(ask(binary, "schema"))["anyOf"]]
    # A finding's op is the name of any rule.
    ops = {op for each in types if each["op"] is not True for op in each["op"]["enum"]}
    return {"--kind": [each["kind"]["const"] for each in types], "--op": sorted(ops)}


def read_command(binary: str, name: str, summary: str) -> Command:
    head, options = ask(binary, name, "--help").split("\nOptions:\n")
    usage, *paragraphs = head.strip().split("\n\n")
    usage = usage.removeprefix(f"Usage: custody {name}").strip()
    return Command(name, summary, usage, paragraphs, read_options(options))


def read_program(binary: str) -> Program:
    purpose, _usage, table, examples, *_ = ask(binary, "--help").split("\n\n")
    commands = [read_command(binary, *line.split(maxsplit=1)) for line in table.splitlines()]
    from_schema = kinds_and_ops(binary)
    for option in (option for command in commands for option in command.options):
        option.choices = from_schema.get(option.names[-1]) or choices_in(option)
    return Program(ask(binary, "--version").strip(), purpose, examples, commands)
