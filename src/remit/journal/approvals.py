"""Approvals: pending, then approved or rejected by a person, then used, each step once."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, cast

from remit.core.errors import RemitError
from remit.core.masks import Masks
from remit.core.people import Person
from remit.core.text import visible
from remit.core.values import JsonObject
from remit.journal import codec
from remit.journal.database import Database, Row
from remit.journal.events import Answered, Asked
from remit.journal.writes import insert_events
from remit.policy.approvers import in_words, may_answer

ApprovalStatus: TypeAlias = Literal["pending", "approved", "rejected", "used", "withdrawn"]
_SELECT = "SELECT run, status, asked, answered FROM approvals"


class AlreadyAnsweredError(RemitError):
    pass


class NotAnApproverError(RemitError):
    pass


@dataclass(frozen=True, slots=True)
class Approval:
    run: str
    status: ApprovalStatus
    asked: Asked
    answered: Answered | None = None

    @property
    def id(self) -> str:
        return self.asked.approval

    @property
    def agent(self) -> str:
        return self.asked.agent

    @property
    def tool(self) -> str:
        return self.asked.tool

    @property
    def arguments(self) -> JsonObject:
        return self.asked.arguments

    @property
    def workspace(self) -> str | None:
        """None if an earlier release asked."""
        return self.asked.workspace

    @property
    def is_question(self) -> bool:
        return self.asked.kind == "question"

    @property
    def who_may_answer(self) -> str | None:
        """None if anybody may."""
        if not self.asked.approvers:
            return None
        return f"only {in_words(self.asked.approvers)} may answer, signed in to a shared console"

    def to_json(self) -> JsonObject:
        return {
            "id": self.id,
            "run": self.run,
            "agent": self.agent,
            "tool": self.tool,
            "arguments": self.arguments,
            "workspace": self.workspace,
            "patch": self.asked.patch,
            "facts": [{"source": fact.source, "text": fact.text} for fact in self.asked.facts],
            "reason": self.asked.reason,
            "briefs": [{"agent": agent, "brief": brief} for agent, brief in self.asked.briefs],
            "labels": dict(self.asked.labels),
            "kind": self.asked.kind,
            "untrusted": [origin.to_json() for origin in self.asked.untrusted],
            **({"approvers": self.asked.approvers} if self.asked.approvers else {}),
        }


class Approvals:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, approval: str) -> Approval:
        rows = self._database.query(f"{_SELECT} WHERE id = ?", [visible(approval.strip())])
        if not rows:
            raise RemitError(f"there is no approval '{approval}'; `remit approvals` lists them")
        return _approval(rows[0])

    def pending(self, run: str | None = None) -> list[Approval]:
        """Oldest first."""
        return self._having("pending", run)

    def answered(self, run: str) -> list[Approval]:
        """Those of `run` that have an answer and have not been used."""
        return self._having("approved", run) + self._having("rejected", run)

    def answer(self, approval: str, *, approved: bool, by: Person, reason: str | None) -> Approval:
        """Record the answer. Giving the same one again changes nothing."""
        found = self.get(approval)
        if approved and found.is_question:
            raise RemitError(f"{found.id} is a question; reply with `remit answer {found.id} TEXT`")
        return self._store(found, by, approved, reason, None)

    def reply(self, question: str, text: str, *, by: Person) -> Approval:
        """Record the answer to a question."""
        found = self.get(question)
        if not found.is_question:
            raise RemitError(f"{found.id} is not a question; use `remit approve` or `remit reject`")
        if not text.strip():
            raise RemitError(f"the answer is empty; to decline, use `remit reject {found.id}`")
        return self._store(found, by, True, None, text)

    def _store(
        self, found: Approval, by: Person, approved: bool, reason: str | None, text: str | None
    ) -> Approval:
        # The gate would not act on such an answer. Refusing it here keeps the approval open.
        if not may_answer(by, found.asked.approvers):
            who = by.name if by.verified else f"{by.name} has not signed in, and"
            raise NotAnApproverError(f"{who} cannot answer {found.id}: {found.who_may_answer}")
        call = (found.asked.id, found.agent, found.id)
        given = Answered(*call, approved, by.name, reason, text, by.verified, by.groups)
        event, data = codec.masked(given, Masks())
        with self._database.transaction():
            # Taking the run's row first keeps its events in the order of their commits.
            self._database.change("UPDATE runs SET updated = ? WHERE id = ?", [event.at, found.run])
            if self._database.change(
                "UPDATE approvals SET status = ?, answered = ? WHERE id = ? AND status = 'pending'",
                ["approved" if given.approved else "rejected", data, found.id],
            ):
                insert_events(self._database, found.run, [(event, data)])
        found = self.get(found.id)
        if found.answered is None or found.status == "withdrawn":
            raise AlreadyAnsweredError(f"{found.id} was withdrawn: its call no longer waits")
        if (found.answered.approved, found.answered.text) != (
            given.approved,
            cast(Answered, event).text,
        ):
            was = "approved" if found.answered.approved else "rejected"
            was = "answered" if found.answered.text else was
            raise AlreadyAnsweredError(f"{found.id} was already {was} by {found.answered.by}")
        return found

    def _having(self, status: ApprovalStatus, run: str | None) -> list[Approval]:
        where, values = ("AND run = ?", [status, run]) if run else ("", [status])
        rows = self._database.query(f"{_SELECT} WHERE status = ? {where} ORDER BY at", values)
        return [_approval(row) for row in rows]


def _approval(row: Row) -> Approval:
    run, status, asked, answered = row
    answer = cast(Answered, codec.decode(answered)) if answered else None
    return Approval(run, status, cast(Asked, codec.decode(asked)), answer)
