"""The `waive` key: warnings and notes that someone has weighed, each with the reason."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from remit.analysis.codes import CLAUDE_CODE_ONLY, REMIT_ONLY, TITLES
from remit.analysis.values import Runner, Waived
from remit.core.errors import Finding, Position
from remit.fleet.findings import Findings, did_you_mean, quoted
from remit.fleet.syntax.table import Value


@dataclass(frozen=True, eq=False)
class Waiver:
    """It covers the findings about `agents`, and those in `files` that are about no agent.

    An `inherited` waiver also serves agents that are not being checked, so it may go unused.
    """

    code: str
    reason: str
    at: Position
    agents: Collection[str] | None
    files: Collection[str] | None
    inherited: bool = False

    def covers(self, finding: Finding) -> bool:
        if self.agents is not None and finding.agent is not None:
            return finding.agent in self.agents
        return self.files is None or finding.at.file in self.files


def read_waivers(
    value: Value | None,
    findings: Findings,
    *,
    agents: Collection[str] | None = None,
    files: Collection[str] | None = None,
    inherited: bool = False,
) -> Iterator[Waiver]:
    if value is None:
        return
    if not isinstance(value.json, dict):
        message = "'waive' must give a reason for each code"
        findings.error("bad-waiver", value.at, message, "write a table of CODE: REASON")
        return
    for code, reason in value.entries().items():
        if isinstance(reason.json, str) and reason.json.strip():
            yield Waiver(
                code.strip().lower(), reason.json.strip(), reason.at, agents, files, inherited
            )
        else:
            message = f"the waiver of {quoted(code)} has no reason"
            findings.error("bad-waiver", reason.at, message, "say in words why it is acceptable")


def apply_waivers(
    found: Iterable[Finding], waivers: Iterable[Waiver], reading: Runner
) -> tuple[list[Finding], list[Waived]]:
    """The findings that stand, with one for each idle waiver, and those that are waived."""
    by_code: dict[str, list[Waiver]] = {}
    for waiver in waivers:
        by_code.setdefault(waiver.code, []).append(waiver)
    findings, waived, used = Findings(), [], set()
    for finding in found:
        covering = [waiver for waiver in by_code.get(finding.code, ()) if waiver.covers(finding)]
        used.update(covering)
        if covering and finding.severity != "error":
            waived.append(Waived(finding, covering[0].reason))
            continue
        findings.all.append(finding)
        for waiver in covering:
            message = f"{waiver.code} is an error here, and an error cannot be waived"
            findings.error("bad-waiver", waiver.at, message, "mend the error")
    elsewhere = CLAUDE_CODE_ONLY if reading == "remit" else REMIT_ONLY
    for code, each in by_code.items():
        for waiver in each:
            if waiver not in used and not waiver.inherited and code not in elsewhere:
                fix = None if code in TITLES else did_you_mean(code, TITLES)
                message = f"no finding {quoted(code)} is left to waive"
                findings.warn("unused-waiver", waiver.at, message, fix or "remove the waiver")
    return list(dict.fromkeys(findings.all)), waived
