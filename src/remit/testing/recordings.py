"""A model's turns in one run, kept in a file and played again against today's fleet."""

import json
from dataclasses import dataclass
from pathlib import Path

from remit.core.messages import Call, Prompt, Reply, Request
from remit.core.text import one_line
from remit.core.values import Json, as_text
from remit.journal.record import RunRecord
from remit.models.model import ModelError
from remit.testing.names import EvalError

__tracebackhide__ = True
_FORMAT = 1
# The workspace is another folder in every run.
_WORKSPACE = "<workspace>"


@dataclass(frozen=True, slots=True)
class RecordedDelegation:
    """One delegation."""

    agent: str
    brief: Json
    turns: tuple[Reply, ...]


@dataclass(frozen=True, slots=True)
class Recording:
    """The root's part comes first."""

    parts: tuple[RecordedDelegation, ...]
    workspace: str

    @classmethod
    def of(cls, record: RunRecord) -> "Recording":
        if record.root is None:
            raise EvalError(f"{record.id} has not begun, so there is nothing to replay")
        parts = (
            RecordedDelegation(
                part.agent, part.began.brief, tuple(turn.reply for turn in part.turns)
            )
            for part in record.root.walk()
        )
        return cls(tuple(parts), record.root.began.workspace)

    @classmethod
    def read(cls, path: Path) -> "Recording":
        try:
            return cls(_parts(path.read_text(encoding="utf-8-sig")), _WORKSPACE)
        except OSError as error:
            raise EvalError(f"{path}: cannot read this recording: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise EvalError(f"{path}: not a recording from run.save(): {error!r}") from None

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self._text(_WORKSPACE) + "\n", encoding="utf-8")

    def moved(self, workspace: Path) -> "Recording":
        return Recording(_parts(self._text(str(workspace))), str(workspace))

    def _text(self, workspace: str) -> str:
        parts = [
            {"agent": part.agent, "brief": part.brief, "turns": list(map(_written, part.turns))}
            for part in self.parts
        ]
        text = json.dumps({"format": _FORMAT, "delegations": parts}, indent=1)
        return text.replace(json.dumps(self.workspace)[1:-1], json.dumps(workspace)[1:-1])


def _written(turn: Reply) -> Json:
    calls = [
        {"tool": c.tool, "arguments": c.arguments, "id": c.wire_id}
        | ({} if c.malformed is None else {"malformed": c.malformed})
        for c in turn.calls
    ]
    return {"text": turn.text, "calls": calls, "stop": turn.stop}


def _parts(text: str) -> tuple[RecordedDelegation, ...]:
    def turn(value: Json) -> Reply:
        calls = (
            Call(c["tool"], dict(c["arguments"]), "", c["id"], c.get("malformed"))
            for c in value["calls"]
        )
        return Reply(value["text"], tuple(calls), stop=value["stop"])

    whole = json.loads(text)
    if whole["format"] != _FORMAT or not whole["delegations"]:
        raise ValueError(f"it is empty, or its format is not {_FORMAT}")
    parts = whole["delegations"]
    return tuple(
        RecordedDelegation(p["agent"], p["brief"], tuple(map(turn, p["turns"]))) for p in parts
    )


class ReplayModel:
    """Finds each delegation by its agent, its brief and its turns so far. Each turn plays once."""

    name = "scripted"

    def __init__(self, recording: Recording) -> None:
        # The longest brief first, since facts may follow the brief in a prompt.
        self._parts = sorted(recording.parts, key=lambda part: -len(as_text(part.brief)))
        self._played = [0] * len(self._parts)

    async def prepare(self) -> None:
        pass

    async def reply(self, request: Request) -> Reply:
        opening = next(m.text for m in request.messages if isinstance(m, Prompt))
        past = [_gist(message) for message in request.messages if isinstance(message, Reply)]
        for index, part in enumerate(self._parts):
            if (
                part.agent == request.agent
                and self._played[index] == len(past) < len(part.turns)
                and opening.startswith(as_text(part.brief))
                and past == list(map(_gist, part.turns[: len(past)]))
            ):
                self._played[index] += 1
                return part.turns[len(past)]
        raise ModelError(
            f"the run has left the recording, which has no turn {len(past) + 1} for "
            f"{request.agent} with the brief '{one_line(opening)}'"
        )

    async def close(self) -> None:
        pass


def _gist(turn: Reply) -> object:
    return turn.text, [(call.tool, call.arguments) for call in turn.calls]
