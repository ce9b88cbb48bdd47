"""A report as JSON, SARIF and Mermaid."""

import os
import re
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from remit.analysis.codes import TITLES
from remit.analysis.values import ANY_AGENT, AgentReport, Report
from remit.core.errors import Finding
from remit.core.text import one_line, visible
from remit.core.values import Json, digest
from remit.fleet.resolving.graph import arrows
from remit.fleet.values import Trigger


def as_json(report: Report) -> Json:
    names = {agent.key: agent.name for agent in report.agents} | {ANY_AGENT: ANY_AGENT}
    delegates: dict[str, list[str]] = {}
    for edge in report.edges:
        delegates.setdefault(edge.parent, []).append(names[edge.child])
    return {
        "as": report.reading,
        "root": report.root,
        "agents": [_agent(agent, delegates.get(agent.key, [])) for agent in report.agents],
        "findings": list(map(_finding, report.findings)),
        "waived": [_finding(each.finding) | {"reason": each.reason} for each in report.waived],
        "pauses": [
            {
                "agent": p.agent,
                "tool": p.tool,
                "labels": dict(p.labels),
                "after_failure": p.after_failure,
            }
            for p in report.pauses
        ],
        "hosts": [{"host": d.host, "agent": d.agent, "by": d.by} for d in report.hosts],
        "credentials": list(map(asdict, report.credentials)),
        "triggers": [_trigger(each, report) for each in report.triggers],
        "approvers": [each._asdict() for each in report.approvers],
    }


def _agent(agent: AgentReport, delegates: list[str]) -> Json:
    return {
        "name": agent.name,
        "file": agent.at.file,
        "declared": agent.declared,
        "effects": agent.effects,
        "reach": agent.reach,
        "gated": agent.gated,
        "targeted": agent.targeted,
        "changes_git": agent.changes_git,
        "delegates": delegates,
        "paths": {effect: ability.path for effect, ability in agent.abilities.items()},
    }


def _trigger(trigger: Trigger, report: Report) -> Json:
    written = {key: value for key, value in asdict(trigger).items() if key != "at"}
    return written | {"reach": list(report.abilities_of(trigger.agent))}


def _finding(finding: Finding) -> dict[str, Json]:
    return {
        "code": finding.code,
        "severity": finding.severity,
        "file": finding.at.file,
        "line": finding.at.line,
        "message": finding.message,
        "agent": finding.agent,
        "path": finding.path,
        "fix": finding.fix,
    }


def as_sarif(report: Report) -> Json:
    """Waived findings are left out, since GitHub shows a suppressed result as an open alert."""
    results = list(map(_result, report.findings))
    codes = sorted({result["ruleId"] for result in results})
    rules = [{"id": code, "shortDescription": {"text": TITLES.get(code, code)}} for code in codes]
    driver = {"name": "Remit", "version": version("remit"), "rules": rules}
    return {"version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]}


def _result(finding: Finding) -> dict[str, Json]:
    file = finding.at.file
    uri = Path(file).as_uri() if os.path.isabs(file) else quote(os.fsencode(file))
    location = {"artifactLocation": {"uri": uri}, "region": {"startLine": max(finding.at.line, 1)}}
    text = visible("; ".join(filter(None, [finding.message, proof_of(finding), finding.fix])))
    return {
        "ruleId": finding.code,
        "level": finding.severity,
        # In a SARIF message, square brackets make a link and braces a placeholder.
        "message": {"text": re.sub(r"[{}]", r"\g<0>\g<0>", re.sub(r"[\\\[\]]", r"\\\g<0>", text))},
        "locations": [{"physicalLocation": location}],
        "partialFingerprints": {"finding/v1": digest([finding.code, file, finding.message])},
    }


def proof_of(finding: Finding) -> str | None:
    """The path of a finding, unless its message shows it already."""
    proof = visible(arrows(finding.path))
    return proof if proof and proof not in finding.message else None


def as_mermaid(report: Report) -> str:
    ids = {agent.key: f"a{number}" for number, agent in enumerate(report.agents)}
    lines = ["flowchart LR"]
    for agent in report.agents:
        effects = ", ".join(
            f"{e}{' (asks)' * (e in agent.gated)}{' (targets)' * (e in agent.targeted)}"
            for e in agent.effects
        )
        label = "<br>".join(filter(None, [_label(agent.name), effects]))
        lines.append(f'    {ids[agent.key]}["{label}"]')
    if any(edge.child == ANY_AGENT and edge.child not in ids for edge in report.edges):
        ids[ANY_AGENT] = "anyone"
        lines.append('    anyone(["any agent"])')
    for edge in report.edges:
        arrow = "-. grader .->" if edge.grader else "-- asks -->" if edge.gated else "-->"
        lines.append(f"    {ids[edge.parent]} {arrow} {ids[edge.child]}")
    return "\n".join(lines)


def _label(name: str) -> str:
    """Entity codes keep a name from being read as Mermaid, Markdown or HTML."""
    return re.sub(r"[^A-Za-z0-9 /-]", lambda match: f"#{ord(match[0])};", one_line(name))
