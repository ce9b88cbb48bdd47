"""The smallest grant for one agent: each rule is dropped, kept, or replaced by parts of itself."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from remit.audit.covers import Item, narrowed_commands, narrowed_paths, secrets_spelt
from remit.audit.needs import Needs
from remit.fleet.resolving.names import tool_name_of
from remit.fleet.values import Agent
from remit.policy import commands, hosts, patterns
from remit.policy.actions import Access, Action, Command, Delegate, Shell, Use, Visit
from remit.policy.builtins import AGENT, BASH, READERS, WRITERS
from remit.policy.decision import Policy
from remit.policy.paths import PathPolicy, PathRule, Places
from remit.policy.patterns import below
from remit.policy.rules import Rule
from remit.policy.verdicts import Verdict


class Smallest:
    """`rules` is the new `tools`, and `notes` say why something stays that no call needed.

    `limited` are tools that must stay held because `limits.calls` names them.
    """

    def __init__(self, agent: Agent, needs: Needs, limited: Iterable[str] = ()) -> None:
        self.notes: list[str] = []
        self._agent = agent
        self._grant = agent.grant
        self._kept: set[Rule] = set()
        self._parts: dict[Rule, list[Rule]] = {}
        # What an earlier, wider grant allowed is no reason to widen this one.
        verdicts = self._verdicts(self._grant.allow, needs.actions)
        self._used = {need: v for need, v in verdicts.items() if v is not Verdict.DENY}
        self._actions = {action for _, action in self._used}
        self._names()
        self._hosts(needs.redirected)
        self._commands()
        self._paths(needs.written)
        self._required(limited)
        self._unseen()
        self._reading_view()
        self.rules = self._result()
        if self._verdicts(self.rules, self._used) != self._used:
            self.rules = self._grant.allow
            self.notes = ["left as it is: no smaller grant that was tried decides each call alike"]

    def _verdicts(
        self, allow: tuple[Rule, ...], needs: Iterable[tuple[Places, Action]]
    ) -> dict[tuple[Places, Action], Verdict]:
        grant, needs = replace(self._grant, allow=allow), list(needs)
        policies = {p: Policy(self._agent.name, grant, p) for p in {p for p, _ in needs}}
        return {need: policies[need[0]].decide([need[1]]).verdict for need in needs}

    def _result(self) -> tuple[Rule, ...]:
        each = ([r] if r in self._kept else self._parts.get(r, []) for r in self._grant.allow)
        return tuple(dict.fromkeys(rule for rules in each for rule in rules))

    def _holds(self, tool: str) -> bool:
        return any(rule.names(tool) for rule in self._result())

    def _keep(self, rules: Iterable[Rule], reason: str) -> None:
        if more := [r for r in rules if r not in self._kept and self._parts.get(r) != [r]]:
            self._kept.update(more)
            self.notes.append(f"keeps {', '.join(map(str, more))}: {reason}")

    def _names(self) -> None:
        self._kept |= {Rule(AGENT, a.agent) for a in self._actions if isinstance(a, Delegate)}
        tools = sorted(action.tool for action in self._actions if isinstance(action, Use))
        # A look at its jobs needs no more of Bash than the commands that started them.
        tools = [tool for tool in tools if tool != BASH]
        binding = (*self._grant.ask, *self._grant.deny)
        for rule in self._grant.allow:
            if named := [Rule(tool) for tool in tools if rule.names(tool)]:
                self._parts[rule] = named
                # The loader takes a denial for a misspelling if a granted name resembles it.
                if any(rule.names(other.tool) and other.tool != rule.tool for other in binding):
                    self._keep([rule], "an ask or deny rule names one of its tools")

    def _hosts(self, redirected: bool) -> None:
        visited = sorted(action.host for action in self._actions if isinstance(action, Visit))
        rules = self._grant.rules_for("WebFetch")
        for rule in rules:
            pattern = hosts.pattern_of(rule.scope or "domain:*")
            matched = [host for host in visited if hosts.matches(pattern, host)]
            if matched and "*" in pattern:
                reason = "to name a host lifts the address guard, and may lift an approval"
                self._keep([rule], f"{reason}; it fetched from {', '.join(matched[:20])}")
            elif matched:
                self._kept.add(rule)
        if visited and redirected:
            self._keep(rules, "a fetch was redirected, and the hosts on its way are not recorded")

    def _commands(self) -> None:
        rules = self._grant.rules_for(BASH)
        if any(isinstance(action, Shell) for action in self._actions):
            self._keep([Rule(BASH)], "some commands needed a shell")
            return
        used: defaultdict[Rule, set[tuple[str, ...]]] = defaultdict(set)
        for argv in (action.argv for action in self._actions if isinstance(action, Command)):
            used[next(r for r in rules if not r.scope or commands.allows(r.scope, argv))].add(argv)
        self._parts |= {rule: narrowed_commands(rule, argvs) for rule, argvs in used.items()}

    def _paths(self, written: Iterable[tuple[Places, str]]) -> None:
        used: defaultdict[Rule, set[Item]] = defaultdict(set)
        searched: set[Rule] = set()
        for places, action in self._used:
            if isinstance(action, Access) and action.tool != BASH:
                for rules in self._judges(action.tool):
                    covering = list(_covering(rules, places, action))
                    unhiding = [found for found in covering if secrets_spelt(*found)]
                    for rule, names in unhiding or covering[:1]:
                        used[rule].add((names, action.folder))
                    if not covering:
                        searched.update(_opening(rules, places, action.path))
        self._parts |= {rule: narrowed_paths(rule, items) for rule, items in used.items()}
        self._keep(filter(searched.__contains__, self._grant.allow), "a search went through it")
        writers = self._grant.rules_for(*WRITERS)
        through = {r for p, f in written for r, _ in _covering(writers, p, Access("", f))}
        reason = "commands wrote through it, perhaps also files that did not last"
        self._keep(filter(through.__contains__, writers), reason)

    def _judges(self, tool: str) -> list[tuple[Rule, ...]]:
        """The sets of rules of which each must allow a path. See `Policy._reading`."""
        own, reads = self._grant.rules_for(tool), self._grant.rules_for("Read")
        if tool not in READERS or tool == "Read" or not reads or self._may_lose_read:
            return [own]
        if bare := [rule for rule in own if not rule.scope]:
            self._kept.update(bare)
            return [reads]
        return [own, reads]

    @cached_property
    def _may_lose_read(self) -> bool:
        """Whether Read is unused, and bounds no search."""
        unused = not any(isinstance(a, Access) and a.tool == "Read" for a in self._actions)
        return unused and not any(rule.scope for rule in self._grant.rules_for(*READERS))

    def _required(self, limited: Iterable[str]) -> None:
        """What the fleet needs in order to load."""
        shown = dict.fromkeys(step.tool for each in self._agent.examples for step in each.steps)
        for tools, reason in ((shown, "an example calls it"), (limited, "limits.calls names it")):
            for tool in tools:
                named = [r for r in self._grant.allow if r.names(tool) or _called(r) == tool]
                if named and not any(r in self._kept or self._parts.get(r) for r in named):
                    self._keep(named, reason)
        delegates = [Rule(AGENT, name) for name in self._grant.delegates]
        if self._agent.min_delegations and self._kept.isdisjoint(delegates):
            self._keep(delegates, "minDelegations needs a delegate")

    def _unseen(self) -> None:
        """What is read or written where the journal does not see it."""
        rules_for, agent = self._grant.rules_for, self._agent
        reads = rules_for("Read")
        if any(tool.sandboxed and self._holds(tool.name) for tool in agent.python_tools.values()):
            self._keep(rules_for("Read", *WRITERS), "a sandboxed tool may use it")
        if self._grant.sandbox.copy:
            self._keep(reads, "it decides what the private copy holds")
            if agent.children:
                self._keep(rules_for(*WRITERS), "others work on its private copy")
        if self._holds(BASH) and (self._holds("Read") or reads != (Rule("Read"),)):
            self._keep(reads, "it decides what commands see, and their reads are not recorded")

    def _reading_view(self) -> None:
        """With no Read rule left, a search would be bound by none."""
        searches = self._holds("Grep") or self._holds("Glob")
        if searches and not self._holds("Read") and not self._may_lose_read:
            self._keep(self._grant.rules_for("Read"), "it bounds what searches see")


def _covering(
    rules: Iterable[Rule], places: Places, access: Access
) -> Iterator[tuple[Rule, tuple[str, ...]]]:
    """The rules that cover all of `access`, each with the names from its anchor."""
    for rule in rules:
        pattern = patterns.parse(rule.scope or ".")
        names = below(access.path, PathPolicy(places, False, ()).base(pattern))
        if names is not None and pattern.covers(names, folder=access.folder):
            yield rule, tuple(names)


def _opening(rules: Iterable[Rule], places: Places, folder: str) -> Iterator[Rule]:
    """The rules that open a part of `folder`."""
    return (r for r in rules if PathPolicy(places, False, [PathRule("", r.scope)]).enters(folder))


def _called(rule: Rule) -> str | None:
    return tool_name_of(rule.scope) if rule.tool == AGENT and rule.scope else None
