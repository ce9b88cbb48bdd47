"""Findings about single rules: those that do less than they seem to, and those that do more."""

from collections.abc import Collection, Sequence

from remit.analysis.programs import Hazard, hazard, is_shell
from remit.core.errors import Position
from remit.core.values import Effect
from remit.fleet.findings import Findings, listed
from remit.fleet.lock.covering import Rules, binds, grants_all, words_of
from remit.policy import commands, patterns
from remit.policy.builtins import AGENT, BASH, FILE_TOOLS, WEB_FETCH, WRITERS
from remit.policy.decision import Policy
from remit.policy.paths import PROTECTED_NAMES
from remit.policy.rules import Rule


def report_hazard(
    rule: Rule, found: Hazard, at: Position, path: tuple[str, ...], findings: Findings
) -> None:
    verdict = {
        "command-is-shell": " is in effect a shell",
        "command-does-more": " does more than it says",
    }
    message = f"{rule}{verdict.get(found.code, '')}: {found.does}"
    findings.add(found.severity, found.code, at, message, found.fix, path)


class RuleChecker:
    """`at` is the agent's own place, and `written` the entries of its `tools`."""

    def __init__(
        self, policy: Policy, at: Position, written: Sequence[str], findings: Findings
    ) -> None:
        self._policy = policy
        self._grant = grant = policy.grant
        self._allow, self._ask, self._deny = map(Rules, (grant.allow, grant.ask, grant.deny))
        self._name = policy.agent
        self._at = at
        self._written = frozenset(written)
        self._findings = findings

    def check(self, fleet_wide: Collection[Position]) -> None:
        """The rules at `fleet_wide` bind every agent, so they need not bear on this one."""
        for rule in self._grant.allow:
            self._check_allowed(rule)
        for rule in self._grant.ask:
            if not rule.implied and rule.at not in fleet_wide and not binds(rule, self._grant):
                message = (
                    f"'ask' names {rule}, which {self._name} does not hold, and grants nothing"
                )
                self._warn("dead-rule", rule, message, "add it to 'tools' too, or remove it")
        if self._grant.holds(BASH):
            self._check_commands()
            self._check_ways_round()

    def _check_allowed(self, rule: Rule) -> None:
        if denial := self._deny.catching(rule):
            # Do not warn when a denial takes one tool out of `*` or `default_tools`. That is its
            # normal use.
            if rule.scope or rule.tool in self._written:
                message = f"{rule} never applies, since {denial} is denied at {denial.at}"
                self._warn("shadowed-rule", rule, message, "remove one of the two")
        elif reason := self._why_dead(rule):
            self._warn("dead-rule", rule, f"{rule} matches nothing: {reason[0]}", reason[1])
        elif wide := self._wider(rule):
            message = f"{rule} limits nothing, since {self._name} also holds {wide}"
            self._warn("shadowed-rule", rule, message, f"remove {wide}, if the narrow one is meant")

    def _wider(self, rule: Rule) -> Rule | None:
        # A rule that names a host is not redundant beside a bare WebFetch: it exempts that host
        # from the address guard.
        if rule.scope is None or rule.tool in (AGENT, WEB_FETCH):
            return None
        others = (wide for wide in self._allow.around(rule) if wide != rule)
        return next((w for w in others if grants_all(w, rule) and not grants_all(rule, w)), None)

    def _why_dead(self, rule: Rule) -> tuple[str, str] | None:
        if rule.scope and rule.tool == BASH:
            words = words_of(rule.scope)
            if {"|", "&&", "||", ";"} & set(words) and not commands.allows(rule.scope, words):
                return "commands are matched one by one", "write a rule for each"
        written = patterns.parse(rule.scope or ".").segments if rule.tool in WRITERS else ()
        if PROTECTED_NAMES.intersection(written):
            return "no agent may change .git, .claude or the fleet's own files", "remove it"
        return None

    def _check_commands(self) -> None:
        rules = self._grant.rules_for(BASH)
        for rule in () if Rule(BASH) in rules else rules:
            found = hazard(rule.scope or "")
            if not found or self._deny.catching(rule) or self._ask.catching(rule):
                continue
            if found.code != "runs-workspace-code" or self._grant.rules_for(*WRITERS):
                path = (self._name, str(rule), Effect.EXECUTE)
                report_hazard(rule, found, rule.at or self._at, path, self._findings)

    def _check_ways_round(self) -> None:
        grant = self._grant
        narrowing = [rule for rule in (*grant.deny, *grant.ask) if rule.scope and not rule.implied]
        unasked = [r for r in grant.rules_for(BASH) if not self._ask.catching(r)]
        shell = next((rule for rule in unasked if is_shell(rule.scope)), None)
        bound = (BASH, *FILE_TOOLS, WEB_FETCH) if grant.sandbox.off else (BASH,)
        if shell and (courtesies := [str(rule) for rule in narrowing if rule.tool in bound]):
            message = (
                f"beside {shell}, the ban or gate on {listed(courtesies, 3)} is only a courtesy"
            )
            fix = "grant only the commands that it needs"
            self._warn(
                "courtesy-rule", shell, message, fix, (self._name, str(shell), Effect.EXECUTE)
            )

    def _warn(
        self, code: str, rule: Rule, message: str, fix: str, path: tuple[str, ...] = ()
    ) -> None:
        self._findings.add("warning", code, rule.at or self._at, message, fix, path)
