"""The parts of an organisation's ceiling that only a run can check, as they depend on settings."""

from collections.abc import Mapping
from itertools import product
from urllib.parse import urlsplit

from remit.core.errors import RemitError
from remit.fleet.ceiling.reading import LAUNCHED_MODEL, read_ceilings
from remit.fleet.findings import Findings
from remit.fleet.load import load_fleet
from remit.fleet.values import Agent, Fleet, FleetError
from remit.models.specs import address_of
from remit.models.targets import ADAPTERS_BY_HOST, Target, resolve
from remit.policy.decision import Policy
from remit.policy.grant import Grant
from remit.policy.paths import Places
from remit.policy.routes import REGISTRIES


def under_current_ceilings(fleet: Fleet) -> Fleet:
    """A worker or a program may hold a fleet that it loaded before a ceiling changed."""
    findings = Findings()
    ceilings = tuple(read_ceilings(findings))
    if findings.all:
        raise FleetError(findings.in_order())
    if ceilings == fleet.ceilings:
        return fleet
    if (now := load_fleet(fleet.path)).digest != fleet.digest:
        raise RemitError(
            f"{fleet.path}: the fleet and the organisation's ceiling have both changed since they "
            "were loaded; start this program again"
        )
    return now


def require_model(fleet: Fleet, spec: str, environment: Mapping[str, str]) -> None:
    """A listed model may be used at its provider's own address. Any other must be in `hosts`."""
    for ceiling in fleet.ceilings:
        if ceiling.models is None and ceiling.hosts is None:
            continue
        target = resolve(spec, environment)
        if not ceiling.allows_model(target.name):
            refusal = ceiling.refusal(f"the model is {target.name}", "models")
            raise RemitError(f"{fleet.path}: {refusal}; name another with --model")
        if not (target.endpoint or target.adapter):
            continue  # The embedded model has no address.
        host = urlsplit(address_of(target, environment) or "").hostname or "an unknown address"
        if ceiling.models is not None and _is_providers_own(target, host):
            continue
        if ceiling.hosts is None or not ceiling.allows_host(host):
            key = "models" if ceiling.hosts is None else "hosts"
            refusal = ceiling.refusal(f"{target.name} would be asked at {host}", key)
            raise RemitError(f"{fleet.path}: {refusal}; that address must be in its hosts")


def require_registries(fleet: Fleet, agent: Agent, places: Places) -> None:
    """The word in `hosts` allows the public registries. A user's settings may name any other."""
    ceilings = [ceiling for ceiling in fleet.ceilings if ceiling.hosts is not None]
    sandboxes = (agent.grant.sandbox, *(server.sandbox for server in agent.mcp_servers.values()))
    if not ceilings or not any(REGISTRIES in sandbox.network for sandbox in sandboxes):
        return
    from remit.egress.package_settings import PACKAGE_MANAGERS
    from remit.egress.registries import registries

    public = {urlsplit(url).hostname for manager in PACKAGE_MANAGERS for url in manager.public}
    # A server does not have the agent's rules, which decide whose settings are believed.
    policies = (Policy(agent.name, grant, places) for grant in (agent.grant, Grant()))
    named = {route.host for policy in policies for route in registries(policy)}
    for ceiling, host in product(ceilings, sorted(named - public)):
        if not ceiling.allows_host(host):
            refusal = ceiling.refusal(f"{agent.name} can reach {host} with {REGISTRIES}", "hosts")
            raise RemitError(f"{agent.at}: {refusal}; your package managers' settings name it")


def require_launch(fleet: Fleet) -> None:
    """Remit cannot see which model Claude Code uses, or where, so a ceiling must name it."""
    for ceiling in fleet.ceilings:
        is_limited = ceiling.models is not None or ceiling.hosts is not None
        if is_limited and not (ceiling.models and ceiling.allows_model(LAUNCHED_MODEL)):
            key = "hosts" if ceiling.models is None else "models"
            refusal = ceiling.refusal("Claude Code would use a model of its own", key)
            raise RemitError(f"{fleet.path}: {refusal}; its models must list {LAUNCHED_MODEL}")


def _is_providers_own(target: Target, host: str) -> bool:
    if target.endpoint:
        default = resolve(target.name, {}).endpoint
        return default is not None and str(default) == str(target.endpoint)
    return ADAPTERS_BY_HOST.get(host) == target.adapter
