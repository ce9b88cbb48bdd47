"""What the gate needs from a tool."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from remit.core.errors import RemitError
from remit.core.images import Image
from remit.core.messages import ToolSpec
from remit.core.values import Json, JsonObject, Labels
from remit.policy.actions import Action, Exchange
from remit.policy.decision import Policy
from remit.policy.verdicts import Decision

if TYPE_CHECKING:
    from remit.workspace.sandboxes import Sandbox


class ToolError(RemitError):
    """The call failed. The model reads the message, and the run goes on."""

    def __init__(self, message: str, labels: Labels | None = None) -> None:
        super().__init__(message)
        self.labels = labels or {}


@dataclass(frozen=True, slots=True)
class Held:
    """Changes that wait for approval because of `reason`. `state` goes to `plan_held`."""

    reason: str
    state: Json


@dataclass(frozen=True, slots=True)
class Result:
    """`changed` lists the files that the call created, changed or removed, as absolute paths.

    `seen` maps each file that it read or wrote to the version that the agent now knows. `labels`
    add to those that the tool declares. The text of a successful result is evidence, so it does
    not repeat the model's arguments. `git` tells what it did to a repository, and `committed` are
    the files that its commits change.
    """

    text: str
    ok: bool = True
    changed: tuple[str, ...] = ()
    seen: Mapping[str, str] = field(default_factory=dict)
    labels: Labels = field(default_factory=dict)
    images: tuple[Image, ...] = ()
    held: Held | None = None
    exit_code: int | None = None
    git: tuple[str, ...] = ()
    committed: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Site:
    """Where one delegation works. `state` is the fleet's folder for bookkeeping, made on demand.

    `seen` gathers `Result.seen` from its earlier calls. `step` numbers this call's turn in the
    conversation. A compaction has shortened the results of the steps before `oldest_in_view`.
    """

    policy: Policy
    sandbox: "Sandbox"
    state: Path
    seen: Mapping[str, str] = field(default_factory=dict)
    step: int = 0
    oldest_in_view: int = 0


@dataclass(frozen=True, slots=True)
class Permit:
    """The gate's leave to run one call. `judge` decides what comes up later, such as a redirect.

    `answer` is what a person replied, if the plan was a question. `labels` are the caller's.
    `report` records what the call's processes send.
    """

    call_id: str
    judge: Callable[[Sequence[Action]], Decision]
    answer: str | None = None
    labels: Labels = field(default_factory=dict)
    report: Callable[[Sequence[Exchange]], Awaitable[None]] | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    """What a call would do, and the means to do exactly that.

    An approval is bound to `patch`, and to `basis`: whatever else the arguments only point to.
    With a `concern`, a person is asked whatever the rules allow.
    """

    actions: Sequence[Action]
    run: Callable[[Permit], Awaitable[Result]]
    patch: str | None = None
    basis: Json = None
    is_question: bool = False
    concern: str | None = None


class Tool(Protocol):
    """A tool may also have `normalised(arguments)`, which mends them before they are checked.

    One that sets `restores_masks` takes masks in its arguments, and keeps them from its effect.
    """

    @property
    def spec(self) -> ToolSpec: ...

    async def plan(self, arguments: JsonObject, site: Site) -> Plan:
        """Describe a call whose arguments fit `spec`, with no effect and no leak of content."""
