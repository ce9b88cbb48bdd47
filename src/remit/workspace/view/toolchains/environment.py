"""The variables that a sandboxed process starts with."""

import glob
import json
import os
from collections.abc import Iterable, Mapping, Sequence

from remit.policy.builtins import BASH
from remit.policy.decision import Policy
from remit.sandbox.profile import PACKAGE
from remit.workspace.changes import Store
from remit.workspace.changes.records import Version
from remit.workspace.stage.layers import Layer
from remit.workspace.view.scopes import command_reading, resolved
from remit.workspace.view.toolchains.apple import for_apple
from remit.workspace.view.toolchains.installed import users_toolchain
from remit.workspace.view.toolchains.planted import planted
from remit.workspace.view.toolchains.project import project_folders

_FIXED = {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "NO_COLOR": "1",
    # Nothing waits for a person. Git then takes a message as it stands.
    "PAGER": "cat",
    "EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    # Neither Python's caches nor git's would outlast the stage, and each is a change to judge.
    "PYTHONDONTWRITEBYTECODE": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",
    "GIT_CONFIG_SYSTEM": f"{PACKAGE}/workspace/git/system.gitconfig",
}
# With these, package managers use what they have instead of waiting for the network.
_OFFLINE = {
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
    "UV_OFFLINE": "1",
    "npm_config_offline": "true",
    "npm_config_update_notifier": "false",
    "PIP_RETRIES": "0",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}


def environment(
    policy: Policy, temp: str, layers: Sequence[Layer] = (), *, commands: bool = False
) -> dict[str, str]:
    """`layers` are agents' changes that lie over the real files. Only `commands`, not servers
    and Python tools, get the project's own programs unasked."""
    grant = policy.grant.sandbox
    if grant.off:
        return {**os.environ, "TMPDIR": temp}
    toolchain = users_toolchain(policy.writable)
    own = own_folders(policy) if commands else resolved(grant.path, policy)
    if commands:
        left_out = unaccepted(policy, own, layers)
        own = [folder for folder in own if folder not in left_out]
    found = {**_FIXED, **toolchain.variables, "HOME": temp, "TMPDIR": temp}
    found["PATH"] = os.pathsep.join(dict.fromkeys([*own, *toolchain.folders]))
    if commands:
        workspace = policy.places.workspace
        found["PYTHONPATH"] = f"{PACKAGE}/workspace/view/toolchains/site"
        found |= {"REMIT_WORKSPACE": workspace.replace("/", ":"), "REMIT_STAGE": workspace}
    if not grant.network:
        found |= _OFFLINE
    if venv := next((up for up in map(os.path.dirname, own) if _is_virtualenv(up)), None):
        found["VIRTUAL_ENV"] = venv
        if not grant.network:
            found["UV_NO_SYNC"] = "1"
    found |= for_apple(found)
    return found | {name: os.environ[name] for name in grant.env if name in os.environ}


def for_landlock(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables that let Node measure its memory without /proc."""
    mending = json.dumps(f"{PACKAGE}/workspace/view/toolchains/site/memory.cjs", ensure_ascii=False)
    return {"NODE_OPTIONS": f"--require {mending} {variables.get('NODE_OPTIONS', '')}".strip()}


def for_job(git_folders: Iterable[str]) -> dict[str, str]:
    """The variables that keep a job from beginning a commit in these repositories."""
    found = {}
    for number, folder in enumerate(git_folders):
        found["GIT_CONFIG_COUNT"] = str(number + 1)
        found[f"GIT_CONFIG_KEY_{number}"] = f"includeIf.gitdir:{glob.escape(folder)}.path"
        found[f"GIT_CONFIG_VALUE_{number}"] = f"{PACKAGE}/workspace/git/job.gitconfig"
    return found


def own_folders(policy: Policy) -> list[str]:
    """The folders that come before the user's PATH."""
    return [*resolved(policy.grant.sandbox.path, policy), *project_folders(command_reading(policy))]


def names_programs(policy: Policy) -> bool:
    """Whether the grant is for certain programs, and not for a shell."""
    return all(rule.scope is not None for rule in policy.grant.rules_for(BASH))


def unaccepted(
    policy: Policy, folders: Sequence[str], layers: Sequence[Layer]
) -> dict[str, dict[str, Version]]:
    """Those of `folders` from which an agent's own program could run under the name that a rule
    allows, each with those files."""
    if not folders or not names_programs(policy):
        return {}
    programs = Store(policy.places.state).programs
    return {each: files for each in folders if (files := planted(each, programs, layers))}


def _is_virtualenv(folder: str) -> bool:
    return os.path.isfile(f"{folder}/pyvenv.cfg")
