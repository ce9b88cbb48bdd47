"""A project's commands as plugins, which is how Claude Code takes them with no project settings."""

import json
from collections.abc import Iterable
from pathlib import Path

from remit.claude_code.commands import PROJECT, SlashCommand


def plugin_flags(commands: Iterable[SlashCommand], folder: Path) -> list[str]:
    """Write the plugins below `folder`. Of a command's keys, only those that describe it go along.

    Each subfolder is a plugin, so that its commands keep their names, such as `/git:commit`.
    """
    plugins: dict[Path, None] = {}
    for command in commands:
        plugin, *names = (
            command.name if ":" in command.name else f"{PROJECT}:{command.name}"
        ).split(":")
        keys = {"description": command.description, "argument-hint": command.hint}
        # With a `name`, it can be typed without its plugin's.
        keys |= {"name": command.name} if ":" not in command.name else {}
        # Claude Code ends the frontmatter at any `---`, even within quotes.
        front = "".join(f"{key}: {json.dumps(text)}\n" for key, text in keys.items() if text)
        front = front.replace("---", r"-\u002d-")
        plugins[top := folder / "plugins" / plugin] = None
        _write(top / ".claude-plugin" / "plugin.json", json.dumps({"name": plugin}))
        _write(top / "commands" / f"{'/'.join(names)}.md", f"---\n{front}---\n{command.body}")
    return [f"--plugin-dir={top}" for top in plugins]


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
