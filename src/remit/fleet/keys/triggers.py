"""The `[triggers.NAME]` tables of remit.toml."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from remit.fleet.findings import Findings, Invalid, did_you_mean, quoted
from remit.fleet.keys.sandbox import variable
from remit.fleet.syntax.table import Table, Value, require
from remit.fleet.values import Agent, Trigger

GITHUB, GENERIC = "github", "generic"
DEFAULT_RUNS_PER_HOUR = 600
_KEYS = {
    "webhook": ("webhook", "task", "agent", "secret_env", "events", "runs_per_hour"),
    "cron": ("cron", "task", "agent", "timezone"),
}
_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_EVENT = re.compile(r"[\w-]+(\.[\w-]+)*", re.ASCII)


def read_triggers(
    written: Mapping[str, Value], agents: Mapping[str, Agent], root: str | None, findings: Findings
) -> tuple[Trigger, ...]:
    """`agents` are those at which a run may start."""
    found = []
    for name, value in written.items():
        with findings.guard():
            found.append(_trigger(name, value, agents, root, findings))
    return tuple(found)


def takes_event(events: Collection[str], event: str) -> bool:
    """`issues` takes `issues.opened` too."""
    return not events or any(f"{event}.".startswith(f"{each}.") for each in events)


def _trigger(
    name: str, value: Value, agents: Mapping[str, Agent], root: str | None, findings: Findings
) -> Trigger:
    if not _NAME.fullmatch(name):
        fix = "use up to 64 letters, digits, hyphens and underscores"
        raise Invalid("bad-value", value.at, f"{quoted(name)} cannot name a trigger", fix)
    kinds = [kind for kind in _KEYS if kind in value.entries()]
    if len(kinds) != 1:
        Table.of(value, dict.fromkeys(key for keys in _KEYS.values() for key in keys), findings)
        raise Invalid("bad-value", value.at, f"{value.name} needs either webhook or cron")
    table = Table.of(value, _KEYS[kinds[0]], findings)
    require(value, "task")
    agent = _agent(value, agents, root)
    task = value.child("task")
    if agent.input and (problems := agent.input.problems(task.json)):
        message = f"the task does not fit the input of {agent.name}: {'; '.join(problems)}"
        raise Invalid("bad-value", task.at, message)
    trigger = Trigger(name, value.at, agent.name, task.json if agent.input else task.text())
    if kinds == ["cron"]:
        require(value, "timezone")
        zone = _timezone(value.child("timezone"))
        return replace(trigger, cron=_cron(value.child("cron")), timezone=zone)
    if (kind := value.child("webhook").text().lower()) not in (GITHUB, GENERIC):
        raise value.child("webhook").wrong(f"{GITHUB} or {GENERIC}")
    # GitHub would otherwise start a run for the agent's own comment, and so on for ever.
    require(value, "secret_env", *(["events"] if kind == GITHUB else []))
    return replace(
        trigger,
        webhook=kind,
        secret_env=variable(value.child("secret_env")),
        events=_events(value.child("events")) if "events" in table.entries else (),
        runs_per_hour=table.get("runs_per_hour", Value.positive, DEFAULT_RUNS_PER_HOUR),
    )


def _agent(value: Value, agents: Mapping[str, Agent], root: str | None) -> Agent:
    named = value.entries().get("agent")
    if (name := named.text() if named else root) in agents:
        return agents[str(name)]
    if named and name:
        message = f"{quoted(name)} is not an agent of this fleet"
        raise Invalid("unknown-agent", named.at, message, did_you_mean(name, agents))
    message = f"{value.name} has no single root to start"
    raise Invalid("no-root", value.at, message, "name its agent, or set root")


def _events(value: Value) -> tuple[str, ...]:
    events = [event.lower() for event in value.texts()]
    if not events or not all(map(_EVENT.fullmatch, events)):
        raise value.wrong('a list of events, such as ["issues.opened", "push"]')
    return tuple(sorted(set(events)))


def _cron(value: Value) -> str:
    from cronsim import CronSim, CronSimError

    wanted, fields = 'five fields, such as "0 2 * * *"', value.text().split()
    try:
        if len(fields) != 5 or not next(CronSim(" ".join(fields), datetime.now(UTC)), None):
            raise value.wrong(wanted)
    except CronSimError as error:
        raise value.wrong(f"{wanted} ({str(error).lower()})") from None
    return " ".join(fields)


def _timezone(value: Value) -> str:
    from zoneinfo import ZoneInfo, available_timezones

    name = value.text()
    try:
        # The machine's own zone would differ between the processes that share a schedule.
        if name != "localtime":
            return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        pass
    zones = {zone.lower(): zone for zone in available_timezones() - {"localtime"}}
    if name.lower() in zones:
        return zones[name.lower()]
    fix = did_you_mean(name, zones.values()) or "name one such as UTC or Europe/Dublin"
    raise Invalid("bad-value", value.at, f"{quoted(name)} is not a time zone", fix)
