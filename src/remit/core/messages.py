"""What passes between the loop and a model."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from remit.core.images import Image
from remit.core.values import Json, JsonObject

Stop: TypeAlias = Literal["done", "refusal", "cut_off", "context_full"]
DeltaKind: TypeAlias = Literal["text", "thinking", "call", "restart"]
Effort: TypeAlias = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[Effort, ...] = get_args(Effort)


@dataclass(frozen=True, slots=True, eq=False)
class ToolSpec:
    """A tool as a model sees it. Compared by identity, so adapters can cache its encoding."""

    name: str
    description: str
    parameters: JsonObject
    delegates: bool = False


@dataclass(frozen=True, slots=True)
class Call:
    """One call that a model asked for.

    The runtime sets `id`. `wire_id` is the provider's own name for the call, which only goes back
    to that provider; the runtime replaces one that is empty or repeated. `malformed` holds the
    raw arguments when they were not a JSON object.
    """

    tool: str
    arguments: JsonObject
    id: str = ""
    wire_id: str = ""
    malformed: str | None = None


@dataclass(frozen=True, slots=True)
class Usage:
    """`input` counts every prompt token, the `cached` ones too. `dollars` is None if unpriced."""

    input: int = 0
    output: int = 0
    cached: int = 0
    dollars: float | None = None

    @property
    def tokens(self) -> int:
        return self.input + self.output

    def __add__(self, other: "Usage") -> "Usage":
        unpriced = self.dollars is None and other.dollars is None
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cached + other.cached,
            None if unpriced else (self.dollars or 0) + (other.dollars or 0),
        )


@dataclass(frozen=True, slots=True)
class Text:
    """`phase` is the provider's own word for this text's role, if it has one."""

    text: str
    phase: str = ""


@dataclass(frozen=True, slots=True)
class Thought:
    """JSON that the model `origin` wants back and no other may get, such as signed thinking."""

    origin: str
    data: Json


Part: TypeAlias = Text | Thought | Call


@dataclass(frozen=True, slots=True, init=False)
class Reply:
    """One model turn, as its parts in order. `text` and `calls` gather those of one kind."""

    parts: tuple[Part, ...]
    usage: Usage
    stop: Stop
    text: str = field(init=False, repr=False, compare=False)
    calls: tuple[Call, ...] = field(init=False, repr=False, compare=False)

    def __init__(
        self,
        text: str = "",
        calls: Iterable[Call] = (),
        usage: Usage = Usage(),
        stop: Stop = "done",
        *,
        parts: Iterable[Part] = (),
    ) -> None:
        """`text` and `calls` come after `parts`."""
        whole = (*parts, *([Text(text)] if text else ()), *calls)
        put = object.__setattr__
        put(self, "parts", whole)
        put(self, "usage", usage)
        put(self, "stop", stop)
        put(self, "text", "".join([part.text for part in whole if isinstance(part, Text)]))
        put(self, "calls", tuple([part for part in whole if isinstance(part, Call)]))

    def with_calls(self, calls: Iterable[Call]) -> "Reply":
        """This reply with each of its calls replaced, in its place, by the next of `calls`."""
        others = iter(calls)
        parts = [next(others) if isinstance(part, Call) else part for part in self.parts]
        return Reply(parts=parts, usage=self.usage, stop=self.stop)


@dataclass(frozen=True, slots=True)
class Prompt:
    """A brief, a follow-up, or (`objection`) the reason why a reply went back.

    `note` is what the runtime adds, such as the date. A model is given `shown`.
    """

    text: str
    objection: bool = False
    note: str = ""

    @property
    def shown(self) -> str:
        return f"{self.text}\n\n{self.note}" if self.note else self.text


@dataclass(frozen=True, slots=True)
class CallResult:
    """The outcome of `call`. `ref` is the short id by which `facts` names it, such as `c1`."""

    call: Call
    ref: str
    text: str
    ok: bool
    images: tuple[Image, ...] = ()
    note: str = ""

    @property
    def shown(self) -> str:
        return f"[{self.ref}] {self.text}" + (f"\n\n{self.note}" if self.note else "")


# A Reply with calls is followed by one CallResult for each of them, in order.
Message: TypeAlias = Prompt | Reply | CallResult


@dataclass(frozen=True, slots=True)
class Delta:
    """A piece of a reply that is still arriving. `restart` voids the pieces before it."""

    kind: DeltaKind
    text: str = ""


@dataclass(frozen=True, slots=True)
class Request:
    """Everything a model is given for one turn.

    `examples` are worked exchanges, each from a Prompt to a final Reply. With `output`,
    `may_answer`, `may_call` and `evidence`, an adapter that can constrain decoding avoids replies
    that the runtime cannot use. A summary stands for the first `summarised_turns` replies, and a
    request that is `summarising` asks for such a summary. If the next turn `may_pause` for many
    minutes, this one is worth keeping longer in a provider's cache. `on_waste` is told what was
    used by each try that gave no reply.
    """

    agent: str
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    examples: Sequence[Sequence[Message]] = ()
    output: JsonObject | None = None
    may_answer: bool = True
    may_call: bool = True
    evidence: Callable[[], Sequence[str]] = tuple
    on_delta: Callable[[Delta], None] | None = None
    summarised_turns: int = 0
    summarising: bool = False
    effort: Effort | None = None
    may_pause: bool = False
    on_waste: Callable[[Usage], None] | None = None

    def report(self, kind: DeltaKind, text: str = "") -> None:
        """Pass on a piece of the reply as it arrives."""
        if self.on_delta and (text or kind == "restart"):
            self.on_delta(Delta(kind, text))
