"""A report for people: the matrix, hosts and pauses, the findings, worst first, and a summary."""

import os
import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.text import Text

from remit.analysis.codes import TITLES
from remit.analysis.values import SEVERITIES, Report
from remit.check.exports import proof_of
from remit.check.listings import Listing, listings
from remit.check.matrix import MOST_ROWS, fitted, matrix_lines
from remit.core.errors import Finding
from remit.core.text import counted, one_line, visible
from remit.core.values import Effect
from remit.fleet.findings import listed
from remit.fleet.resolving.graph import arrows

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_RUNNERS = {"remit": "Remit", "claude-code": "Claude Code"}
# Up to this many findings of a severity or worse, each is shown.
# Beyond it, a few stand for each kind.
_MOST_IN_FULL = 24
_SAMPLES = {"error": 5, "warning": 2, "note": 1}
_MOST_LISTED = 10


def report_lines(report: Report, width: int) -> Iterator[Text]:
    page = _Page(report, width)
    for section in (
        page.matrix(),
        *page.listings(),
        page.pauses(),
        *page.findings(),
        page.waived(),
    ):
        if lines := list(section):
            yield from (*lines, Text())
    yield from page.summary()


def overview_lines(report: Report, width: int) -> Iterator[Text]:
    """What each agent can do, and only the number of findings."""
    page = _Page(report, width)
    for section in (page.matrix(), *page.listings()):
        if lines := list(section):
            yield from (*lines, Text())
    yield from page.totals()


class _Page:
    def __init__(self, report: Report, width: int) -> None:
        self._report = report
        self._width = width
        self._shortened = len(report.agents) > MOST_ROWS

    def matrix(self) -> Iterator[Text]:
        report = self._report
        if not report.agents:
            return
        how = f": {counted(len(report.agents), 'agent')}, as {_RUNNERS[report.reading]} would run"
        yield Text.assemble(
            (one_line(report.name, 36), "bold"), how, " them" if report.agents[1:] else " it"
        )
        yield Text()
        yield from matrix_lines(report, self._width)
        if report.reading == "claude-code":
            caveat = (
                "Only 'ask' rules count as approval: other prompts depend on the session's mode."
            )
            yield from self._wrapped(caveat, style="dim")

    def listings(self) -> Iterator[Iterator[Text]]:
        return map(self._listing, listings(self._report))

    def _listing(self, listing: Listing) -> Iterator[Text]:
        yield Text(listing.title, "bold")
        for subject, detail in listing.rows:
            yield from self._wrapped(f"{subject}: {detail}", 2, hang=2)

    def pauses(self) -> Iterator[Text]:
        pauses = self._report.pauses
        if pauses:
            yield Text("Calls that pause once private data and untrusted text meet", "bold")
        groups = [list(group) for _, group in groupby(pauses, lambda pause: pause.agent)]
        shown = groups if len(groups) <= _MOST_LISTED else groups[:3]
        for group in shown:
            first, tools = group[0], listed([pause.tool for pause in group])
            when = ", only after a delegation fails" if first.after_failure else ""
            yield from self._wrapped(f"{first.agent}: {tools}{when}", 2)
            for label, path in first.labels.items():
                yield from self._wrapped(f"{label:<9}  {arrows(path)}", 4, "dim", hang=11)
        yield from self._more(len(groups) - len(shown), "agent")

    def findings(self) -> Iterator[Iterator[Text]]:
        for _, group in groupby(self._report.findings, lambda f: (f.severity, f.code)):
            yield self._group(list(group))

    def _group(self, group: Sequence[Finding]) -> Iterator[Text]:
        severity, code = group[0].severity, group[0].code
        count = f" ({len(group):,})" if group[1:] else ""
        title = f" {TITLES.get(code, code)}{count}"
        yield Text.assemble(
            (f"{severity}:", f"bold {_COLOURS[severity]}"), (title, "bold"), (f"  {code}", "dim")
        )
        # Findings of `exceeds-lock` are never shortened: a person must read each before locking
        # again.
        as_grave = sum(map(self._report.count, SEVERITIES[: SEVERITIES.index(severity) + 1]))
        whole = as_grave <= _MOST_IN_FULL or code == "exceeds-lock"
        shown = (
            group if whole or len(group) <= _SAMPLES[severity] + 1 else group[: _SAMPLES[severity]]
        )
        shared = len({finding.fix for finding in group}) == 1 and len(shown) > 1
        for finding in shown:
            yield from self._finding(finding, with_fix=not shared)
        if rest := group[len(shown) :]:
            self._shortened = True
            names = dict.fromkeys(f.agent or os.path.basename(f.at.file) for f in rest)
            line = f"and {len(rest):,} more: {', '.join(list(names)[:20])}"
            yield Text("  " + fitted(line, self._width - 2), "dim")
        if shared:
            yield from self._fix(shown[0], 2)

    def _finding(self, finding: Finding, *, with_fix: bool) -> Iterator[Text]:
        # A place is never wrapped, so that a terminal can open it.
        place, message = _flat(str(finding.at)), _flat(finding.message)
        if len(place) + len(message) + 4 <= self._width:
            yield Text.assemble("  ", (place, "blue"), "  ", message)
        else:
            yield Text.assemble("  ", (place, "blue"))
            yield from self._wrapped(message, 4)
        if proof := proof_of(finding):
            yield from self._wrapped(proof, 4, "magenta", hang=2)
        if with_fix:
            yield from self._fix(finding, 4)

    def _fix(self, finding: Finding, indent: int) -> Iterator[Text]:
        if finding.fix:
            yield from self._wrapped(f"fix: {finding.fix}", indent, "green", hang=5)

    def waived(self) -> Iterator[Text]:
        reasons = list(
            dict.fromkeys((each.finding.code, each.reason) for each in self._report.waived)
        )
        for code, reason in reasons[:_MOST_LISTED]:
            yield from self._wrapped(f"waived {code}: {one_line(reason, 400)}", 0, "dim", hang=2)
        yield from self._more(len(reasons) - _MOST_LISTED, "waiver")

    def totals(self) -> Iterator[Text]:
        report = self._report
        if len(report.agents) > 1:
            yield from self._wrapped(_abilities(report))
        counts = [(counted(n, s), _COLOURS[s]) for s in SEVERITIES if (n := report.count(s))]
        parts = [Text(text, f"bold {colour}") for text, colour in counts] or [
            Text("No findings", "bold green")
        ]
        parts += [Text(f"{len(report.waived):,} waived")] if report.waived else []
        yield Text(", ").join(parts) + "."

    def summary(self) -> Iterator[Text]:
        report = self._report
        yield from self.totals()
        if self._shortened:
            yield from self._wrapped(
                "To see every one, check a smaller folder, or add --json.", style="dim"
            )
        if report.reading == "remit" and any(f.code in _FOREIGN for f in report.findings):
            yield from self._wrapped(
                "If Claude Code runs these files, add --as claude-code.", style="dim"
            )

    def _more(self, count: int, noun: str) -> Iterator[Text]:
        if count > 0:
            self._shortened = True
            yield Text(f"  and {counted(count, f'more {noun}')}", "dim")

    def _wrapped(
        self, text: str, indent: int = 0, style: str = "", hang: int = 0
    ) -> Iterator[Text]:
        lines = textwrap.wrap(
            _flat(text),
            self._width,
            initial_indent=" " * indent,
            subsequent_indent=" " * (indent + hang),
            break_long_words=False,
            break_on_hyphens=False,
        )
        return (Text(line, style) for line in lines)


_FOREIGN = (
    "tools-omitted",
    "unsupported-tool",
    "unsupported-agent",
    "open-delegation",
    "unmapped-model",
)


def _flat(text: str) -> str:
    """On one line, so that a file's text cannot pass for a line of the report."""
    return visible(text).replace("\n", "\\n").replace("\t", " ")


def _abilities(report: Report) -> str:
    verbs = {Effect.WRITE: "write", Effect.EXECUTE: "run commands", Effect.SEND: "send"}
    counts = {
        verb: sum(e in a.abilities and e not in (*a.gated, *a.targeted) for a in report.agents)
        for e, verb in verbs.items()
    }
    targeted = any(agent.targeted for agent in report.agents)
    if not any(counts.values()):
        but = ", except to trusted targets" * targeted
        return f"No agent can write, run commands or send without approval{but}."
    first, *rest = (f"{count:,} can {verb}" for verb, count in counts.items() if count)
    first = first.replace(" can", f" of {len(report.agents):,} agents can")
    aside = " Calls to trusted targets are not counted." * targeted
    return f"Without approval, {listed([first, *rest])}.{aside}"
