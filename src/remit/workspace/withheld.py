"""Naming the user's variables and package settings that commands run without.

As with a hidden `.env`, a program that misses one seldom fails, so the model is told beforehand.
"""

import configparser
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from remit.egress.package_settings import PACKAGE_MANAGERS, PARSERS, PackageManager, read_variables
from remit.policy.decision import Policy
from remit.workspace.view.home import settings_files
from remit.workspace.view.scopes import command_reading
from remit.workspace.view.toolchains.settings import harmless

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


def withheld_settings(policy: Policy) -> list[str]:
    """Only names, never values. This blocks."""
    if policy.grant.sandbox.off:
        return []
    passed = policy.grant.sandbox.env
    variables = {name: value for name, value in os.environ.items() if value and name not in passed}
    names = {name for name in variables if _CHOOSING.fullmatch(name) and _may_name(name)}
    for manager in PACKAGE_MANAGERS:
        for name in filter(re.compile(manager.variables).fullmatch, filter(_may_name, variables)):
            names.discard(name)
            if any(_withheld_keys(manager, read_variables(manager, {name: variables[name]}))):
                names.add(name)
        for text in settings_files(manager, command_reading(policy)).values():
            # With a file that cannot be read, the program fails aloud.
            with suppress(ValueError, configparser.Error):
                keys = _withheld_keys(manager, PARSERS[manager.form](text))
                names.update(f"{manager.name}'s {key}" for key in keys)
    return sorted(names)[:_MOST_NAMED]


def _withheld_keys(manager: PackageManager, settings: Mapping[str, str]) -> Iterator[str]:
    for key, value in settings.items():
        # A stray credential in base64 reads as a key with no value.
        if value.strip("=") and _may_name(key) and harmless(manager, key, value) is None:
            yield key


def _may_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and not _NOT_MISSED.search(name)
