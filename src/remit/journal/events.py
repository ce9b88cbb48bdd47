"""What the journal holds. A run is its events, in order.

The root delegation is `d0`. Its calls are `c0.1`, `c0.2`, ...; the call `c0.2` starts the
delegation `d0.2`, and its first grading is `d0.g1`. So a resumed run finds the same ids.
"""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from remit.core.images import ImageRef
from remit.core.masks import Sealed
from remit.core.messages import Reply, Usage
from remit.core.people import Person
from remit.core.values import Json, JsonObject, Labels
from remit.policy.actions import Action, Exchange

ROOT = "d0"
# The error of a run that was ended for good.
CANCELLED = "the run was cancelled"
INTERRUPTED = "the run was interrupted"
RunStatus: TypeAlias = Literal["queued", "running", "waiting", "done", "failed"]
Ending: TypeAlias = Literal["done", "failed", "denied", "rejected", "unknown"]
Act: TypeAlias = Literal["cancelled", "resumed", "applied", "undone"]
Objector: TypeAlias = Literal["output", "delegations", "grader", "reply"]


@dataclass(frozen=True, slots=True)
class Fact:
    """A parent's result, passed down verbatim. A child's own words are no `evidence`."""

    source: str
    text: str
    evidence: bool


class Origin(NamedTuple):
    """A target or a link in the argument `argument`, and where it first appeared."""

    argument: str
    value: str
    source: str

    def to_json(self) -> JsonObject:
        return {"argument": self.argument, "value": self.value, "source": self.source}


@dataclass(frozen=True, slots=True)
class Event:
    """`id` names the delegation or call that the event is about; it is empty for the run."""

    id: str
    agent: str
    at: float = field(default_factory=time.time, kw_only=True)


@dataclass(frozen=True, slots=True)
class Began(Event):
    """The run's clock started: at first, on a resume, or after a wait for approval.

    `home` tells the state folder of the process that runs it from any other. With `undone`, the
    user has undone or redone changes of the conversation since it last went on.
    """

    home: str = ""
    undone: bool = False


@dataclass(frozen=True, slots=True)
class Stopped(Event):
    """The run's clock stopped. `failures` has the error of each delegation that stopped it."""

    status: RunStatus
    output: Json = None
    error: str | None = None
    failures: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Delegated(Event):
    """`call` is None for the root and for a grader. `grant` lists the rules held.

    With `copy`, this delegation and those below it work on a private copy of the workspace. That
    is named after this delegation, unless it has a `copy_name`; see `copies.py`.
    `from_user` says that the brief is the user's own words. With `staged`, its commands change
    files only through the store of changes. `network` lists its routes, and is None in runs from
    before requests were recorded.
    """

    parent: str | None
    call: str | None
    brief: Json
    facts: tuple[Fact, ...]
    offered: tuple[str, ...]
    grant: tuple[str, ...]
    workspace: str
    labels: Labels
    copy: bool = False
    from_user: bool = False
    staged: bool = False
    network: tuple[str, ...] | None = None
    copy_name: str = ""


@dataclass(frozen=True, slots=True)
class Replied(Event):
    """`sealed` holds, by call id, the real arguments of calls in which a key has been masked."""

    model: str
    reply: Reply
    seconds: float
    sealed: Mapping[str, Sealed] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Wasted(Event):
    """A try at a turn failed or was interrupted, after the provider had begun to charge for it."""

    model: str
    usage: Usage


@dataclass(frozen=True, slots=True)
class Objected(Event):
    """An answer went back."""

    by: Objector
    text: str
    labels: Labels


@dataclass(frozen=True, slots=True)
class Compacted(Event):
    """The conversation, which had `steps` steps, was shortened to fit the `window` of `model`.

    `summary` replaces the first `summarised` steps, and the results of the first `set_aside` are
    left out. Those of the other steps so far are cut to `longest_result`. The window is 0 if
    another program did it.
    """

    model: str
    window: int
    steps: int
    summarised: int
    summary: str
    set_aside: int
    longest_result: int | None
    labels: Labels
    usage: Usage
    seconds: float


@dataclass(frozen=True, slots=True)
class JobChanged(Event):
    """A background job of the delegation `id` started, ended, or went on from an earlier run.

    `how` completes the sentence "job 1 ...". If it was `lost` with the process that ran it, the
    model is told so after the first `steps` steps.
    """

    number: int
    command: str
    how: str
    running: bool
    steps: int
    lost: bool = False


@dataclass(frozen=True, slots=True)
class Returned(Event):
    status: Literal["done", "failed"]
    answer: Json
    error: str | None
    labels: Labels


@dataclass(frozen=True, slots=True)
class Asked(Event):
    """A call waits for a person. It holds all that they are shown, and `digest` binds them to it.

    `briefs` is the chain of (agent, brief) from the root down. A question is answered with text.
    `untrusted` holds the targets and links because of which the call waits. Whoever answers must be
    on each list of `approvers`.
    """

    approval: str
    tool: str
    arguments: JsonObject
    patch: str | None
    briefs: tuple[tuple[str, Json], ...]
    labels: Labels
    rule: str | None
    reason: str
    digest: str
    facts: tuple[Fact, ...] = ()
    kind: Literal["approval", "question"] = "approval"
    untrusted: tuple[Origin, ...] = ()
    approvers: tuple[tuple[str, ...], ...] = ()
    workspace: str | None = None


@dataclass(frozen=True, slots=True)
class Answered(Event):
    """`text` is the answer to a question. Rejecting a question declines to answer it.

    `by`, `verified` and `groups` are those of the `Person` who answered.
    """

    approval: str
    approved: bool
    by: str
    reason: str | None
    text: str | None = None
    verified: str | None = None
    groups: tuple[str, ...] = ()

    @property
    def person(self) -> Person:
        return Person(self.by, self.verified, self.groups)


@dataclass(frozen=True, slots=True)
class Acted(Event):
    """A person did something to the run in the console. `by` and `verified` are as in Answered."""

    act: Act
    by: str
    verified: str | None


@dataclass(frozen=True, slots=True)
class Started(Event):
    """The intent to run a call, durable before it runs. It uses up `approval`.

    `trusted` holds the targets and links that let it run unasked. A call that stores text has
    that text's labels in `stores`.
    """

    tool: str
    rule: str | None
    approval: str | None
    effects: tuple[str, ...]
    actions: tuple[Action, ...]
    trusted: tuple[Origin, ...] = ()
    stores: Labels = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Sent(Event):
    """What a delegation's processes sent, or tried to, during the call `id` or since."""

    exchanges: tuple[Exchange, ...]


@dataclass(frozen=True, slots=True)
class Paused(Event):
    """A call has run and given `text`, but its changes are held back because of `reason`.

    It goes through the gate again, and `state` tells its tool where those changes are.
    """

    tool: str
    text: str
    labels: Labels
    reason: str
    state: Json
    exit_code: int | None = None


@dataclass(frozen=True, slots=True)
class Ended(Event):
    """`text` is what the model is told. A denial has `actions`: those that were refused.

    `seen` maps each file that the call read or wrote to the version that the agent now knows.
    `git` tells what it did to a repository, and `committed` are the files that its commits change.
    """

    tool: str
    status: Ending
    text: str
    labels: Labels = field(default_factory=dict)
    rule: str | None = None
    actions: tuple[Action, ...] = ()
    changed: tuple[str, ...] = ()
    seen: Mapping[str, str] = field(default_factory=dict)
    images: tuple[ImageRef, ...] = ()
    exit_code: int | None = None
    git: tuple[str, ...] = ()
    committed: tuple[str, ...] = ()
