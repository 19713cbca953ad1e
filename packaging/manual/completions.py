"""Completions for bash, zsh and fish: commands, their options and values, and paths where due."""

import re
import shlex

from help_text import Command, Option, Program

PATHS = {"FILE": "file", "PATH": "file", "DIR": "directory"}

BASH = """\
# bash completion for custody

_custody() {
    local cur prev words cword split options= fixed= plain= file= directory= operand= i
    local -A choices=()
    _init_completion -s || return
    if ((cword == 1)) || [[ $cword == 2 && $prev == help ]]; then
        COMPREPLY=($(compgen -W '@COMMANDS@ --help --version' -- "$cur"))
        return
    fi
    case ${words[1]} in
@CASES@
    esac
    for ((i = 2; i < cword; i++)); do
        if [[ $operand == command && ${words[i]} == -- ]]; then
            # That function counts words as bash splits them.
            for ((i = 2; i < COMP_CWORD; i++)); do
                [[ ${COMP_WORDS[i]} != -- ]] || break
            done
            _command_offset $((i + 1))
            return
        fi
    done
    if [[ " $file " == *" $prev "* ]]; then
        _filedir
    elif [[ " $directory " == *" $prev "* ]]; then
        _filedir -d
    elif [[ " $plain " == *" $prev "* ]]; then
        COMPREPLY=($(compgen -W "${choices[$prev]-}" -- "$cur"))
    elif [[ $cur == -* ]]; then
        COMPREPLY=($(compgen -W "$options" -- "$cur"))
    elif [[ $operand == command ]]; then
        COMPREPLY=($(compgen -c -- "$cur"))
    elif [[ $operand == path ]]; then
        _filedir
    else
        COMPREPLY=($(compgen -W "$fixed" -- "$cur"))
    fi
}

complete -F _custody custody
"""

ZSH = """\
#compdef custody

local -a described=(
@COMMANDS@
)

if ((CURRENT == 2)); then
    _describe command described
    return
fi
shift words
((CURRENT--))
case $words[1] in
@CASES@
esac
"""


def value_of(option: Option) -> str:
    return PATHS.get(option.value, "plain") if option.value else ""


def operand_of(command: Command) -> str:
    return "command" if command.runs_a_command else "path" if command.takes_a_path else ""


def bash_case(command: Command) -> str:
    def names(*values: str) -> str:
        return " ".join(n for o in command.options if value_of(o) in values for n in o.names)

    settings = {value: names(value) for value in ("plain", "file", "directory")}
    settings["options"] = names("", *settings)
    settings |= {"fixed": " ".join(command.words), "operand": operand_of(command)}
    lines = [f"        {name}={shlex.quote(text)}" for name, text in settings.items() if text]
    lines += [
        f"        choices[{option.names[-1]}]='{' '.join(option.choices)}'"
        for option in command.options
        if option.choices
    ]
    return "\n".join([f"    {command.name})", *lines, "        ;;"])


def bash(program: Program) -> str:
    text = BASH.replace("@COMMANDS@", " ".join(command.name for command in program.commands))
    return text.replace("@CASES@", "\n".join(map(bash_case, program.commands)))


def zsh_quote(text: str) -> str:
    return re.sub(r"[][:\\]", r"\\\g<0>", text)


def zsh_option(option: Option, name: str) -> str:
    """Every option may repeat: the last one counts, where they do not add up."""
    if not option.value:
        return f"*{name}[{zsh_quote(option.text)}]"
    action = {"file": "_files", "directory": "_files -/", "plain": " "}[value_of(option)]
    if option.choices:
        action = f"({' '.join(option.choices)})"
    joint = "=" if name.startswith("--") else "+"
    return f"*{name}{joint}[{zsh_quote(option.text)}]:{zsh_quote(option.value)}:{action}"


def zsh_case(command: Command) -> str:
    specs = [zsh_option(option, name) for option in command.options for name in option.names]
    if command.words:
        specs.append(f"1:kind:({' '.join(command.words)})")
    elif operand := operand_of(command):
        specs.append({"command": "*::command:_normal", "path": "1:path:_files"}[operand])
    call = " \\\n        ".join(["_arguments -S", *map(shlex.quote, specs)])
    return f"{command.name})\n    {call}\n    ;;"


def zsh(program: Program) -> str:
    described = [f"    {shlex.quote(f'{c.name}:{c.summary}')}" for c in program.commands]
    text = ZSH.replace("@COMMANDS@", "\n".join(described))
    return text.replace("@CASES@", "\n".join(map(zsh_case, program.commands)))


def fish_quote(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"


def fish_command(command: Command) -> list[str]:
    values = {"": "", "plain": " -x", "file": " -rF"}
    values["directory"] = " -xa '(__fish_complete_directories (commandline -ct))'"
    operands = {"path": "-F", "command": "-a '(__fish_complete_command)'"}
    rules = [
        " ".join(f"-l {n[2:]}" if n[1] == "-" else f"-s {n[1]}" for n in option.names)
        + f"{values[value_of(option)]} -d {fish_quote(option.text)}"
        + f" -a '{' '.join(option.choices)}'" * bool(option.choices)
        for option in command.options
    ]
    if command.words:
        rules.append(f"-a {fish_quote(' '.join(command.words))}")
    elif operand := operand_of(command):
        rules.append(operands[operand])
    return [
        f"-n __fish_is_first_arg -a {command.name} -d {fish_quote(command.summary)}",
        *(f"-n '__fish_custody_is {command.name}' {rule}" for rule in rules),
    ]


def fish(program: Program) -> str:
    rules = ["-f", "-n __fish_is_first_arg -l help", "-n __fish_is_first_arg -l version"]
    rules += [rule for command in program.commands for rule in fish_command(command)]
    return (
        "# fish completion for custody\n\n"
        "function __fish_custody_is\n"
        "    contains -- $argv[1] (commandline -opc)[2]\n"
        "end\n\n" + "".join(f"complete -c custody {rule}\n" for rule in rules)
    )
