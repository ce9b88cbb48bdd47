"""Checking what a user asks of a fleet, before there is a run."""

from collections.abc import Sequence
from pathlib import Path

from remit.core.errors import RemitError
from remit.core.text import closest, encodable
from remit.core.values import Json, as_text
from remit.fleet.places import workspace_of
from remit.fleet.resolving.graph import roots
from remit.fleet.values import Agent, Fleet
from remit.journal.fleets import claim_id, id_in, plain_id
from remit.journal.journal import Journal
from remit.journal.runs import RunEntry, RunRequest
from remit.models.model import Model
from remit.runtime.agent.typed import read_typed

# About half a million tokens, for the task and its inputs together.
MOST_INPUT_BYTES = 2_000_000
_LONGEST_KEY = 1000


def request_for(
    journal: Journal,
    fleet: Fleet,
    task: Json,
    *,
    agent: str | None = None,
    workspace: Path | None = None,
    model: str | Model | None = None,
    continues: str | None = None,
    queued: bool = False,
    inputs: Sequence[tuple[str, str]] = (),
    from_user: bool = True,
    key: str | None = None,
    trigger: str | None = None,
) -> RunRequest:
    """A follow-up keeps the agent of the run that it continues, and by default all else."""
    if key is not None and not (isinstance(key, str) and key.strip() and len(key) <= _LONGEST_KEY):
        raise RemitError(f"a key must be text of 1 to {_LONGEST_KEY:,} characters")
    inputs = tuple((encodable(source), encodable(text)) for source, text in inputs)
    texts = [encodable(as_text(task)), *(text for _, text in inputs)]
    if sum(len(text.encode()) for text in texts) > MOST_INPUT_BYTES:
        raise too_large("the task with its inputs")
    if continues is not None:
        entry = continued(journal, fleet, continues, agent, queued=queued)
        continues, before = entry.id, entry.request
        if entry.status not in ("done", "failed"):
            raise RemitError(
                f"{entry.id} is not over; finish it first with `remit resume {entry.id}`, "
                f"or end it with `remit cancel {entry.id}`"
            )
        agent, model = before.agent, model or before.model
        workspace = workspace or (Path(before.workspace) if before.workspace else None)
    root = root_of(fleet, agent)
    return RunRequest(
        fleet=fleet.name,
        path=str(fleet.path),
        digest=fleet.digest,
        agent=root.name,
        task=_task(root, task),
        workspace="" if queued and not workspace else str(workspace_of(fleet, workspace)),
        model=model if model is None or isinstance(model, str) else model.name,
        continues=continues,
        queued=queued,
        inputs=inputs,
        from_user=from_user,
        key=key,
        trigger=trigger,
        fleet_id=_id_of(journal, fleet, is_exclusive=bool(key or trigger or queued)),
    )


def _id_of(journal: Journal, fleet: Fleet, *, is_exclusive: bool) -> str:
    """Namesakes may share a day's count, since that can only stop them sooner."""
    if not (is_exclusive or fleet.limits.dollars_per_day):
        return plain_id(fleet)
    return claim_id(journal, fleet, may_share=not is_exclusive)


def too_large(what: str) -> RemitError:
    return RemitError(
        f"{what} is larger than {MOST_INPUT_BYTES // 10**6} MB; "
        "save the text in the workspace, where an agent can search it and read it in parts"
    )


def require_agents(entry: RunEntry) -> None:
    """A run whose calls came from something other than Remit's agents cannot go on."""
    if entry.request.driver:
        raise RemitError(
            f"{entry.id} was driven by {entry.request.driver}, not by an agent that Remit can "
            "carry on; start it again"
        )


def root_of(fleet: Fleet, chosen: str | None) -> Agent:
    name = chosen or fleet.root
    if name is not None and name in fleet.agents:
        return fleet.agents[name]
    names = (roots(fleet.agents) if name is None else None) or list(fleet.agents)
    listed = ", ".join(names[:20]) + (", …" if len(names) > 20 else "")
    if name is None:
        other = (
            "let `remit adopt` write one" if fleet.adoptable else 'set root = "NAME" in remit.toml'
        )
        raise RemitError(
            f"{fleet.path}: more than one agent could be the root ({listed}); "
            f"choose one with --agent NAME, or {other}"
        )
    near = closest(name, fleet.agents)
    hint = f"did you mean '{near}'?" if near else f"it has {listed}"
    raise RemitError(f"{fleet.path}: the fleet has no agent '{name}'; {hint}")


def continued(
    journal: Journal, fleet: Fleet, run: str, agent: str | None, *, queued: bool = False
) -> RunEntry:
    """The run `run`, if it is one of this fleet and agent."""
    entry = journal.runs.get(run)
    before = entry.request
    require_agents(entry)
    # Workers know a fleet by its id. Elsewhere another checkout would get this one's workspace.
    if before.queued and queued:
        same = id_in(before) == claim_id(journal, fleet)
    else:
        same = before.path == str(fleet.path)
    if not same or agent not in (None, before.agent):
        raise RemitError(
            f"{entry.id} was a run of {before.agent} in {before.path}; only that agent can go on"
        )
    return entry


def _task(root: Agent, task: Json) -> Json:
    if root.input is None:
        if not as_text(task).strip():
            raise RemitError("the task is empty; say what the fleet should do")
        return task
    task, problems = read_typed(task, root.input)
    if problems:
        raise RemitError(
            f"{root.at}: the task does not fit the input of {root.name}: {'; '.join(problems)}; "
            f"it takes {as_text(root.input.json)}"
        )
    return task
