"""Where each package manager keeps the user's settings, and what they hold."""

import configparser
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from remit.core.errors import RemitError

_LARGEST = 2**20


class PackageManager(NamedTuple):
    """`files` come weakest first. In one, `~` is the home folder and `$NAME` a variable.

    A variable that matches `variables` sets the key in its group, and beats the files. Of the
    keys, as patterns, `main` replace the `public` registry, and `extra` add others.
    """

    name: str
    files: tuple[str, ...]
    parse: Callable[[str], dict[str, str]]
    variables: str
    public: tuple[str, ...]
    main: str
    extra: str


def _from_ini(text: str) -> dict[str, str]:
    """Keys are `section.name`."""
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    return {f"{s}.{key.replace('_', '-')}": v for s in parser for key, v in parser[s].items()}


def _from_toml(text: str) -> dict[str, str]:
    """Keys are dotted paths, in which the items of a list are numbered: `index.0.url`."""

    def flat(path: str, value: Any) -> Iterator[tuple[str, str]]:
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from flat(f"{path}.{key}" if path else str(key), item)
        else:
            yield path, str(value).lower() if isinstance(value, bool) else str(value)

    return dict(flat("", tomllib.loads(text)))


def _from_npmrc(text: str) -> dict[str, str]:
    pairs = re.findall(r"^[ \t]*([^\s#;=]+)[ \t]*=(.*)$", text, re.MULTILINE)
    return {key: value.strip().strip("\"'") for key, value in pairs}


_PYPI = ("https://pypi.org/simple", "https://files.pythonhosted.org")
PACKAGE_MANAGERS = (
    PackageManager(
        "pip",
        (
            *("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf"),
            *("$XDG_CONFIG_HOME/pip/pip.conf", "~/Library/Application Support/pip/pip.conf"),
            "$PIP_CONFIG_FILE",
        ),
        _from_ini,
        r"PIP_(.+)",
        _PYPI,
        main=r"(\w+\.)?index-url",
        extra=r"(\w+\.)?(extra-index-url|find-links)",
    ),
    PackageManager(
        "uv",
        ("/etc/uv/uv.toml", "$XDG_CONFIG_HOME/uv/uv.toml", "$UV_CONFIG_FILE"),
        _from_toml,
        r"UV_(.+)",
        _PYPI,
        main=r"(pip\.)?index-url|default-index",
        extra=r"index|index\.\d+\.url|(pip\.)?(extra-index-url|find-links)(\.\d+)?",
    ),
    PackageManager(
        "npm",
        ("~/.npmrc", "$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig"),
        _from_npmrc,
        r"(?i:npm_config_)(.+)",
        ("https://registry.npmjs.org",),
        main=r"registry",
        extra=r"@.+:registry",
    ),
    PackageManager(
        "pnpm",
        ("$XDG_CONFIG_HOME/pnpm/rc", "~/Library/Preferences/pnpm/rc"),
        _from_npmrc,
        r"(?i:pnpm_config_)(.+)",
        (),
        main=r"registry",
        extra=r"@.+:registry",
    ),
    PackageManager(
        "cargo",
        tuple(f"$CARGO_HOME/{n}{e}" for n in ("config", "credentials") for e in ("", ".toml")),
        _from_toml,
        r"CARGO_(REGISTRIES_.+)",
        ("https://index.crates.io", "https://static.crates.io"),
        main=r"source\..+\.registry",
        extra=r"registries[.-].+[.-]index",
    ),
)


def files_of(manager: PackageManager, home: str, environment: Mapping[str, str]) -> list[str]:
    """Those of its files that exist."""
    places = {"~": home, "$XDG_CONFIG_HOME": f"{home}/.config", "$CARGO_HOME": f"{home}/.cargo"}
    found = []
    for file in manager.files:
        first, slash, rest = file.partition("/")
        found.append((environment.get(first[1:]) or places.get(first, first)) + slash + rest)
    return [file for file in found if os.path.isabs(file) and os.path.isfile(file)]


def read_file(manager: PackageManager, file: str) -> dict[str, str]:
    try:
        with open(file, encoding="utf-8-sig") as opened:
            return manager.parse(opened.read(_LARGEST))
    except PermissionError:
        return {}
    except (OSError, ValueError, configparser.Error):
        # The parser's message is left out, since it may quote a line with a password.
        raise RemitError(f"{file} cannot be read as {manager.name}'s settings; fix it") from None


def read_variables(manager: PackageManager, environment: Mapping[str, str]) -> dict[str, str]:
    """`PIP_INDEX_URL` gives the key `index-url`. A key that is a URL stays as it is."""
    named = ((re.fullmatch(manager.variables, name), value) for name, value in environment.items())
    return {
        key[1] if key[1].startswith("//") else key[1].lower().replace("_", "-"): value
        for key, value in named
        if key and value
    }
