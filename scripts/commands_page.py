"""Write docs/commands.md from the commands' own help: `.venv/bin/python -m scripts.commands_page`."""

from collections import Counter
from pathlib import Path
from typing import Any

import typer

from repro.cli.app import app
from repro.english import listed

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
COMMANDS_THAT_SHARE_AN_OPTION = 3


def commands_page() -> str:
    """Every command with its options. One that several commands share is described once, at the top."""
    top: Any = typer.main.get_command(app)
    uses = Counter(_row(option) for command in top.commands.values() for option in _options(command))
    shared = [row for row, times in uses.items() if times >= COMMANDS_THAT_SHARE_AN_OPTION]
    blocks = [
        "# Commands",
        "`.venv/bin/python -m scripts.commands_page` writes this page from the code. "
        "`repro COMMAND --help` gives the same for one command.",
        top.epilog,
        "## Shared options",
        _table(shared),
    ]
    for name, command in top.commands.items():
        arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
        usage = " ".join(["repro", name, "[OPTIONS]", *map(_placeholder, arguments)])
        blocks += [f"## `repro {name}`", f"```text\n{usage}\n```", _prose(command.help)]
        if own := [row for row in map(_row, arguments + _options(command)) if row not in shared]:
            blocks.append(_table(own))
        if common := [f"`{option.opts[0]}`" for option in _options(command) if _row(option) in shared]:
            blocks.append(f"Shared options: {listed(common)}.")
    return "\n\n".join(blocks) + "\n"


def _options(command: Any) -> list[Any]:
    return [option for option in command.params if option.param_type_name == "option" and not option.hidden]


def _placeholder(argument: Any) -> str:
    name = (argument.metavar or argument.name.upper()).strip("[].")
    if argument.nargs == -1:
        name += "..."
    return name if argument.required else f"[{name}]"


def _row(parameter: Any) -> tuple[str, str]:
    meaning = _prose(parameter.help or "")
    if parameter.param_type_name == "argument":
        return _placeholder(parameter).strip("[]"), meaning
    typed = ", ".join([*parameter.opts, *parameter.secondary_opts])
    if not parameter.is_flag:
        typed += f" {parameter.metavar or parameter.name.upper()}"
        if parameter.default is not None:
            meaning += f" Default: `{getattr(parameter.default, 'value', parameter.default)}`."
    if parameter.multiple:
        meaning += " It may be repeated."
    if parameter.envvar:
        meaning += f" `{parameter.envvar}` also sets it."
    return typed, meaning.strip()


def _prose(text: str) -> str:
    return " ".join(text.replace("<", "&lt;").split())


def _table(rows: list[tuple[str, str]]) -> str:
    lines = [
        ("Argument or option", "Meaning"),
        ("---", "---"),
        *((f"`{typed}`", text) for typed, text in rows),
    ]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    PAGE.write_text(commands_page(), encoding="utf-8")
