"""An agent's notes between runs. Each keeps the labels of the context that wrote it."""

import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from remit.core.errors import RemitError
from remit.core.masks import Masks
from remit.core.messages import ToolSpec
from remit.core.text import one_line
from remit.core.values import JsonObject, Labels, digest
from remit.policy.actions import Use
from remit.policy.builtins import MEMORY
from remit.tools.tool import Permit, Plan, Result, Site, ToolError

MOST_TEXT = 25_000
MOST_NOTES = 200
_LONGEST_NAME = 100


class Note(NamedTuple):
    name: str
    text: str
    labels: Labels

    @property
    def source(self) -> str:
        return Masks().hide(f"your note '{one_line(self.name, _LONGEST_NAME)}'")

    @property
    def shown(self) -> str:
        return Masks().hide(self.text)


class Notes:
    """One file for each note, so that parallel delegations lose none of each other's."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self) -> list[Note]:
        notes = []
        for file in self._folder.glob("*.json"):
            try:
                stored = json.loads(file.read_bytes())
                notes.append(Note(str(stored["name"]), str(stored["text"]), dict(stored["labels"])))
            except FileNotFoundError:
                continue
            except (OSError, ValueError, LookupError, TypeError):
                raise RemitError(f"{file} is not a note that can be read; remove it") from None
        return sorted(notes, key=lambda note: note.name)

    def save(self, note: Note) -> None:
        """A note with no text is removed."""
        file = self._folder / f"{digest(note.name)[:24]}.json"
        if not note.text:
            file.unlink(missing_ok=True)
            return
        sizes = [len(other.text) for other in self.read() if other.name != note.name]
        if sum(sizes) + len(note.text) > MOST_TEXT or len(sizes) >= MOST_NOTES:
            limit = f"{MOST_TEXT:,} characters in {MOST_NOTES} notes"
            raise ToolError(f"your memory holds at most {limit}; shorten or remove some")
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        stored = {"name": note.name, "text": note.text, "labels": dict(note.labels)}
        with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as draft:
            json.dump(stored, draft)
        os.replace(draft.name, file)


class MemoryTool:
    spec = ToolSpec(
        MEMORY,
        "Save a note for your later runs, which begin with all your notes. Use this, not files, "
        "for your memory. A note replaces the one of the same name; empty text removes it.",
        {
            "type": "object",
            "properties": {
                "name": {"type": "string", "minLength": 1, "maxLength": _LONGEST_NAME},
                "text": {"type": "string"},
            },
            "required": ["name", "text"],
            "additionalProperties": False,
        },
    )

    def __init__(self, notes: Notes) -> None:
        self._notes = notes

    async def plan(self, arguments: JsonObject, site: Site) -> Plan:
        async def run(permit: Permit) -> Result:
            name, text = (Masks().hide(arguments[key].strip()) for key in ("name", "text"))
            note = Note(name, text, permit.labels)
            old = next((each for each in self._notes.read() if each.name == note.name), None)
            if old and old.shown not in (site.seen.get(old.source), note.shown):
                text = f"this note has changed; merge yours with it, and save again:\n{old.shown}"
                labels = dict.fromkeys(old.labels, "memory")
                return Result(text, ok=False, seen={old.source: old.shown}, labels=labels)
            try:
                self._notes.save(note)
            except OSError as error:
                raise ToolError(f"the note cannot be saved: {error.strerror}") from None
            return Result("Saved." if note.text else "Removed.", seen={note.source: note.shown})

        return Plan([Use(MEMORY)], run)
