"""What can each agent at a path really do? Nothing of the fleet is imported, started or fetched."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from remit.analysis.values import SEVERITIES, Report, Runner
from remit.analysis.waivers import apply_waivers
from remit.check.as_remit import read_as_remit
from remit.claude_code.reading.folders import PLUGIN_MARK, place_of
from remit.claude_code.reading.powers import grown_files
from remit.claude_code.reading.reading import read_as_claude_code
from remit.core.errors import Finding
from remit.core.settings import Settings
from remit.fleet.findings import Findings
from remit.fleet.layout import CONFIG, LOCK, Layout, find_layout, folders_between
from remit.fleet.load import read_fleet
from remit.fleet.lock.holding import refuse_growth
from remit.fleet.lock.text import read_lock

__all__ = ["Report", "check"]

# Within a severity, these come first: each means that an agent can do what was meant to be shut.
_GRAVEST = (
    *(
        "exceeds-ceiling",
        "exceeds-lock",
        "exceeds-effects",
        "sandbox-off",
        "no-prompts",
    ),
    *("settings-dropped", "readable-credential", "ungated-send"),
    *("reviewer-writes", "denylist-gap", "open-delegation", "generic-clone", "scope-ignored"),
    *("memory-writes", "runs-commands", "command-is-shell", "broken-yaml", "tools-omitted"),
)


def check(
    path: Path, settings: Settings, reading: Runner | None = None, ceilings: Sequence[Path] = ()
) -> Report:
    """Never raises for what the files hold. By default, the files say which reading applies."""
    findings = Findings()
    with findings.guard():
        layout = find_layout(path, findings)
        if (reading or _default_reading(layout)) == "remit":
            found, waivers = read_as_remit(path, settings, ceilings)
        else:
            findings.all.extend(_against_lock(path, layout.folder))
            found, waivers = read_as_claude_code(path, layout, findings)
            # Each project of a collection may have a lock of its own.
            files = (Path(agent.at.file).absolute() for agent in found.agents)
            parts = folders_between(layout.folder, files)
            inner = [finding for part in parts for finding in _against_lock(part, part)]
            found = replace(found, findings=tuple(dict.fromkeys([*found.findings, *inner])))
        standing, waived = apply_waivers(found.findings, waivers, found.reading)
        return replace(found, findings=tuple(sorted(standing, key=_rank)), waived=tuple(waived))
    return Report(path.name, reading or "remit", None, (), (), findings.in_order())


def _default_reading(layout: Layout) -> Runner:
    folder = layout.folder
    if os.path.lexists(folder / CONFIG):
        return "remit"
    in_project = ".claude" in layout.source.parts or (
        not layout.files and os.path.isdir(folder / ".claude")
    )
    if in_project or os.path.isdir(folder / PLUGIN_MARK):
        return "claude-code"
    places = {file.parent for file in layout.files if "agents" in file.relative_to(folder).parts}
    homes = {place_of(place, folder).home for place in places}
    return "claude-code" if homes and "loose" not in homes else "remit"


def _against_lock(path: Path, folder: Path) -> list[Finding]:
    if not os.path.lexists(folder / LOCK):
        return []
    parsed = read_fleet(path)
    found = [f for f in parsed.errors if f.code in ("exceeds-lock", "bad-lock")]
    if any(finding.code == "bad-lock" for finding in found):
        return found
    findings, said = Findings(found), {finding.agent for finding in found}
    for name, at, what in grown_files(read_lock(folder / LOCK).claude_code, parsed):
        if name not in said:
            refuse_growth(what, at, findings.about(name))
    return findings.all


def _rank(finding: Finding) -> tuple[int, int, str, str, int]:
    code, at = finding.code, finding.at
    gravity = _GRAVEST.index(code) if code in _GRAVEST else len(_GRAVEST)
    return SEVERITIES.index(finding.severity), gravity, code, at.file, at.line
