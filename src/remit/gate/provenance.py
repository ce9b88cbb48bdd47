"""Where a value in a call's arguments came from, as the record of the whole conversation tells."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from remit.core.text import one_line
from remit.core.values import Effect, Json, Label, as_text
from remit.gate.recorder import Recorder
from remit.journal.events import Origin
from remit.journal.record import CallRecord, DelegationRecord
from remit.policy.builtins import BUILTINS
from remit.policy.echoes import could_spell, pieces_of
from remit.policy.targets import leaves, stands_in

_KEEPS_NOTHING = {Effect.READ, Effect.FETCH}


class _Text(NamedTuple):
    """`call` is set for the result of a tool, which may repeat what a model gave to tools.

    `picked` holds the model's own options that a person's answer repeats.
    """

    at: float
    source: str
    content: Json
    trusted: bool
    call: CallRecord | None = None
    picked: Sequence[str] = ()


class Provenance:
    def __init__(self, recorder: Recorder) -> None:
        records = (*recorder.earlier, recorder.record)
        self._calls = [c for r in records for c in r.calls.values() if c.executed and not c.child]
        texts = [_Text(0, "the fleet's own files", recorder.fleet_texts, True)]
        texts += (t for r in records for part in r.delegations.values() for t in _texts(part))
        self._texts = [(t, _flat(t.content)) for t in sorted(texts, key=lambda text: text.at)]
        self._pieces: dict[CallRecord, set[str]] = {}

    def sort(
        self, values: Sequence[tuple[str, str]]
    ) -> tuple[tuple[Origin, ...], tuple[Origin, ...]]:
        """The trusted values, each with a source that vouches for it; then the others."""
        trusted, untrusted = [], []
        for argument, value in values:
            holding = [text for text, flat in self._texts if stands_in(value, flat)]
            if voucher := next((text for text in holding if self._vouches(text, value)), None):
                trusted.append(Origin(argument, value, voucher.source))
            else:
                first = holding[0].source if holding else self._in_another_case(value)
                untrusted.append(Origin(argument, value, first))
        return tuple(trusted), tuple(untrusted)

    def _in_another_case(self, value: str) -> str:
        """Where a value that no text holds exactly came from. That never makes it trusted."""
        for text, flat in self._texts:
            if stands_in(value.casefold(), flat.casefold()):
                return f"{text.source}, in another letter case"
        return "the model wrote it itself"

    def _vouches(self, text: _Text, value: str) -> bool:
        """A result vouches for nothing that a model gave to that call, or to one that can store."""
        if not text.trusted:
            return False
        if not text.call:
            return not text.picked or not could_spell(pieces_of(text.picked), value)
        storing = (call for call in self._calls if _could_store(call, before=text.at))
        return not could_spell(set().union(*map(self._given_to, (text.call, *storing))), value)

    def _given_to(self, call: CallRecord) -> set[str]:
        if call not in self._pieces:
            self._pieces[call] = pieces_of(call.call.arguments)
        return self._pieces[call]


def _could_store(call: CallRecord, *, before: float) -> bool:
    if call.paused or not (started := call.started):
        return True
    return started.at <= before and not _KEEPS_NOTHING.issuperset(started.effects)


def _flat(content: Json) -> str:
    # In JSON, an escape such as \n would seem to be a part of the value after it.
    if isinstance(content, str) and content[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            content = json.loads(content)
    return "\0".join(leaves(content, keys=True))


def _texts(part: DelegationRecord) -> Iterator[_Text]:
    began = part.began
    source = "your task" if began.from_user else f"the brief of {part.agent}"
    yield _Text(began.at, source, began.brief, began.from_user)
    yield from (_Text(began.at, fact.source, fact.text, False) for fact in began.facts)
    for call in part.calls:
        if not (ended := call.ended):
            continue
        name, started = call.call.tool, call.started
        if call.asked and call.answered and call.answered.text:
            # An option is the model's wording, even when a person picks it.
            answer, options = call.answered.text, leaves(call.asked.arguments.get("options"))
            picked = [option for option in options if could_spell(pieces_of(answer), option)]
            yield _Text(ended.at, f"your answer to {part.agent}", answer, True, picked=picked)
        elif call.child:
            yield _Text(ended.at, f"the answer of {call.child.agent}", ended.text, False)
        elif started:
            source = f"the result of {name} {one_line(as_text(call.call.arguments))} ({call.id})"
            clean = ended.status == "done" and Label.UNTRUSTED not in ended.labels
            trusted = clean and name not in BUILTINS and Effect.STATE not in started.effects
            yield _Text(ended.at, source, ended.text, trusted, call)
