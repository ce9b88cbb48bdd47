"""The one decision: may this agent do these things?"""

import shlex
from collections.abc import Callable, Iterable, Sequence

from remit.policy import commands, hosts
from remit.policy.actions import Access, Action, Command, Delegate, Shell, Use, Visit
from remit.policy.builtins import AGENT, BASH, FILE_TOOLS, READ, WEB_FETCH, WRITERS
from remit.policy.grant import Grant
from remit.policy.paths import PathPolicy, PathRule, Places
from remit.policy.rules import Rule
from remit.policy.verdicts import Decision, Verdict, strictest, weigh

_MOST_NAMED = 5


class Policy:
    """An agent's grant, anchored in a workspace."""

    def __init__(self, agent: str, grant: Grant, places: Places) -> None:
        self.agent = agent
        self.grant = grant
        self.places = places
        self._paths: dict[str, PathPolicy] = {}

    def decide(self, actions: Iterable[Action]) -> Decision:
        """The strictest decision of any action. No action at all is a denial."""
        decisions = {action: self._explained(action) for action in actions}
        denied = [action for action, each in decisions.items() if each.verdict is Verdict.DENY]
        decision = strictest(decisions.values())
        # Naming each refused part of a command line spares the model a turn for each.
        if others := [shlex.join(each.argv) for each in denied[1:] if isinstance(each, Command)]:
            named = ", ".join(f"'{each}'" for each in others[:_MOST_NAMED])
            return decision._replace(reason=f"{decision.reason}. Nor may it run {named}")
        return decision

    def absent(self, tool: str) -> Decision:
        """The denial of a call to a tool that was never offered."""
        why = f"it holds {_listed(self.grant.held)}"
        if self.grant.holds(tool):
            why = "it is granted, but its server does not offer it in this run"
        return Decision(Verdict.DENY, None, f"{self.agent} has no tool '{tool}'; {why}")

    def paths(self, tool: str) -> PathPolicy:
        """The paths open to a file tool. Commands read `paths(BASH)` and write `writable`."""
        if tool not in self._paths:
            self._paths[tool] = self._writing(tool) if tool in WRITERS else self._reading(tool)
        return self._paths[tool]

    @property
    def writable(self) -> PathPolicy:
        return self._writing(*WRITERS)

    def _judge(self, action: Action) -> Decision:
        match action:
            case Use(tool):
                # A file tool's use of $TMPDIR, and Bash's look at its jobs, need only some rule.
                is_enough = tool in (*FILE_TOOLS, BASH)
                decision = self._weigh(tool, lambda scope: is_enough, lambda scope: False)
                if decision.verdict is Verdict.ALLOW and self.grant.declaration(tool).approval:
                    return Decision(Verdict.ASK, decision.rule, f"{tool} always needs approval")
                return decision
            case Delegate(agent):
                allow = Rule(AGENT, agent) if agent in self.grant.delegates else None
                ask = _first(self.grant.ask, AGENT, lambda scope: scope == agent)
                return weigh(allow, ask, None)
            case Access():
                return self.access(action)
            case Command(argv):
                return self._weigh(
                    BASH,
                    lambda scope: commands.allows(scope, argv),
                    lambda scope: commands.catches(scope, argv),
                )
            case Shell():
                return self._weigh(BASH, lambda scope: False)
            case Visit(host):
                return self._weigh(WEB_FETCH, lambda s: hosts.matches(hosts.pattern_of(s), host))

    def _weigh(
        self,
        tool: str,
        allows: Callable[[str], bool],
        catches: Callable[[str], bool] | None = None,
    ) -> Decision:
        return weigh(
            _first(self.grant.allow, tool, allows),
            _first(self.grant.ask, tool, catches or allows),
            _first(self.grant.deny, tool, catches or allows),
        )

    def access(self, action: Access) -> Decision:
        """The decision on one path. The reason of a denial names neither agent nor path."""
        tool, path, folder = action.tool, action.path, action.folder
        if not self.grant.holds(tool):
            return Decision(Verdict.DENY)
        paths = self.paths(tool)
        decision = paths.judge(path, folder=folder, certificate=action.certificate)
        if decision.verdict is Verdict.DENY and folder and not paths.writes and paths.enters(path):
            decision = Decision(Verdict.ALLOW, str(self.grant.rules_for(tool)[0]))
        # A bare ask rule gates the call. It is kept out of `paths`, where it would hide every file.
        bare = _first(self.grant.ask, tool, lambda scope: False)
        return weigh(decision.rule, bare, None) if decision.verdict is Verdict.ALLOW else decision

    def _reading(self, tool: str) -> PathPolicy:
        """Read's scopes and denials narrow what Grep, Glob and commands see."""
        reads = _path_rules(self.grant.rules_for(READ))
        own = () if tool == BASH else _path_rules(self.grant.rules_for(tool))
        scoped = tool != READ and bool(own) and all(rule.scope for rule in own)
        if tool == READ or (scoped and not reads):
            allow, within = own, own[:0]
        elif scoped:
            allow, within = own, reads
        else:
            extra = tuple(rule for rule in own if rule.scope and not reads)
            scopes = (PathRule(tool, rule.scope) for rule in reads or [PathRule(tool, None)])
            allow, within = (*scopes, *extra), ()
        binding = {READ, tool} - {BASH}
        ask = (r for r in self.grant.ask if r.tool in binding and (r.scope or r.tool != tool))
        deny = (rule for rule in self.grant.deny if rule.tool in binding)
        return PathPolicy(self.places, False, allow, self._bans(ask), self._bans(deny), within)

    def _writing(self, *tools: str) -> PathPolicy:
        """A scoped rule on Write or Edit binds both. What may not be read may not be changed."""

        def binding(rules: Sequence[Rule]) -> tuple[PathRule, ...]:
            return self._bans(
                rule for rule in rules if rule.tool in (READ, *WRITERS) and rule.scope is not None
            )

        allow = _path_rules(self.grant.rules_for(*tools))
        return PathPolicy(
            self.places, True, allow, binding(self.grant.ask), binding(self.grant.deny)
        )

    def _bans(self, rules: Iterable[Rule]) -> tuple[PathRule, ...]:
        """Deny or ask rules, each also where a link in its scope leads."""
        written, aliases = _path_rules(rules), self.places.aliases
        linked = (
            PathRule(r.text, to) for r in written for scope, to in aliases if scope == r.scope
        )
        return (*written, *linked)

    def _explained(self, action: Action) -> Decision:
        decision = self._judge(action)
        if decision.verdict is not Verdict.DENY:
            return decision
        tool, attempt = self._describe(action)
        held = [rule for rule in self.grant.held if rule.tool == tool] or self.grant.held
        why = decision.reason or f"it holds {_listed(held)}"
        return decision._replace(reason=f"{self.agent} may not {attempt}; {why}")

    def _describe(self, action: Action) -> tuple[str, str]:
        match action:
            case Use(tool):
                return tool, f"call {tool}"
            case Delegate(agent):
                return AGENT, f"delegate to {agent}"
            case Access(tool, path, _, link):
                verb, shown = "write" if tool in WRITERS else "read", self.places.shown(path)
                if shown != path:
                    return tool, f"{verb} '{shown}'"
                if link:
                    return tool, f"{verb} '{self.places.shown(link)}', a link out of the workspace"
                return tool, f"{verb} '{path}', which is outside the workspace"
            case Command(argv):
                return BASH, f"run '{shlex.join(argv)}'"
            case Shell(syntax):
                return BASH, f"use {syntax}, which needs a shell"
            case Visit(host):
                return WEB_FETCH, f"fetch from '{host}'"


def _first(rules: Sequence[Rule], tool: str, matches: Callable[[str], bool]) -> Rule | None:
    named = (rule for rule in rules if rule.names(tool))
    return next((rule for rule in named if rule.scope is None or matches(rule.scope)), None)


def _path_rules(rules: Iterable[Rule]) -> tuple[PathRule, ...]:
    return tuple(PathRule(str(rule), rule.scope) for rule in rules)


def _listed(rules: Sequence[Rule]) -> str:
    return ", ".join(map(str, rules)) or "no tools"
