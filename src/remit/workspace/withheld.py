"""Finding the user's settings that commands run without.

A program that misses its `.env` or a variable seldom fails. It falls back on its defaults, such as
another database, so no hint after an error would ever tell the model. It is told beforehand.
"""

import configparser
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from remit.egress.package_settings import PACKAGE_MANAGERS, PARSERS, PackageManager, read_variables
from remit.policy.builtins import BASH
from remit.policy.decision import Policy
from remit.policy.patterns import below, fold
from remit.policy.secrets import is_secret
from remit.sandbox.errors import SandboxError
from remit.workspace.sandboxes import Sandboxes
from remit.workspace.view.home import settings_files
from remit.workspace.view.scopes import command_reading, scopes_of
from remit.workspace.view.toolchains.settings import NPM, harmless, npmrc_files

_MOST_NAMED = 20
# The variables by which programs usually choose a database, a service or a mode.
_CHOOSING = re.compile(
    r"\w*DATABASE\w*|\w+_(URL|URI|DSN|HOST|ENV|PROFILE|SETTINGS_MODULE)|(DB|MYSQL|REDIS)_\w+"
    r"|PG(HOST|PORT|USER|SERVICE)|KUBECONFIG"
)
# A missing login fails aloud. Remit has its own proxy, caches, virtualenv and model providers.
_NOT_MISSED = re.compile(
    r"(?i)auth|passw|token|secret|key|prox|cache|store.dir|config.file|(user|global)config"
    r"|^(remit|anthropic|openai|claude|virtual|conda)_"
)
_NAME = re.compile(r"[\w.-]{1,60}", re.ASCII)


class Withheld(NamedTuple):
    """`names` are those of variables and package settings, never their values."""

    env_file: bool = False
    names: Sequence[str] = ()


def withheld_settings(sandboxes: Sandboxes, policy: Policy) -> Withheld:
    """This blocks."""
    if policy.grant.sandbox.off:
        return Withheld()
    names, env_file = _of_the_user(policy), False
    # After this error no command can start either, and each says why.
    with suppress(SandboxError):
        survey = sandboxes.survey(scopes_of(policy))
        found = survey.look()
        env_file = any(_is_env_file(path) and _is_projects(path, policy) for path in found.hidden)
        for path, text in npmrc_files(survey, found).items():
            if _is_projects(path, policy):
                names.update(f".npmrc's {key}" for key in _withheld_from(NPM, text))
    return Withheld(env_file, sorted(names)[:_MOST_NAMED])


def _is_env_file(path: str) -> bool:
    name = os.path.basename(path)
    return ".env" in fold(name) and is_secret(name)


def _is_projects(path: str, policy: Policy) -> bool:
    """Only a file in a folder that the agent may read counts, so this tells of nothing outside.

    A published package may ship one, which none of the user's programs loads.
    """
    names = below(path, policy.places.workspace)
    if not names or "node_modules" in names or "site-packages" in names:
        return False
    return policy.paths(BASH).allows(os.path.dirname(path), folder=True)


def _of_the_user(policy: Policy) -> set[str]:
    passed = policy.grant.sandbox.env
    variables = {name: value for name, value in os.environ.items() if value and name not in passed}
    names = {name for name in variables if _CHOOSING.fullmatch(name) and _may_name(name)}
    for manager in PACKAGE_MANAGERS:
        for name in filter(re.compile(manager.variables).fullmatch, filter(_may_name, variables)):
            names.discard(name)
            if any(_withheld_keys(manager, read_variables(manager, {name: variables[name]}))):
                names.add(name)
        for text in settings_files(manager, command_reading(policy)).values():
            names.update(f"{manager.name}'s {key}" for key in _withheld_from(manager, text))
    return names


def _withheld_from(manager: PackageManager, text: str) -> Iterator[str]:
    # With a file that cannot be read, the program fails aloud.
    with suppress(ValueError, configparser.Error):
        yield from _withheld_keys(manager, PARSERS[manager.form](text))


def _withheld_keys(manager: PackageManager, settings: Mapping[str, str]) -> Iterator[str]:
    for key, value in settings.items():
        # A stray credential in base64 reads as a key with no value.
        if value.strip("=") and _may_name(key) and harmless(manager, key, value) is None:
            yield key


def _may_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and not _NOT_MISSED.search(name)
