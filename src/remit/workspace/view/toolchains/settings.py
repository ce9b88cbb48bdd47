"""A package manager's settings with only the keys that are known to be harmless."""

import configparser
import os
import re
import stat
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from remit.egress.package_settings import PACKAGE_MANAGERS, PARSERS, PackageManager, read_variables
from remit.fs.nodes import Cursor
from remit.policy.verdicts import Verdict
from remit.workspace.stage.layers import Layer, locate, mode_of
from remit.workspace.view.scopes import ways_to
from remit.workspace.view.survey import Found, Survey

LARGEST = 1 << 20
NPM = next(manager for manager in PACKAGE_MANAGERS if manager.name == "npm")
# A switch or a small number cannot be a credential, whatever its key.
_PLAIN = re.compile(r"(?i)true|false|yes|no|on|off|\d{1,5}")
_TELLING = re.compile(r"(?i)auth|passw|token|secret|otp|key|prox")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s,|]*")
_UNREADABLE = "The real file cannot be read as settings, and must be mended.\n"


def harmless(manager: PackageManager, key: str, value: str) -> str | None:
    """`value` with no login in its addresses, or None if the setting is withheld."""
    if _PLAIN.fullmatch(value) and not _TELLING.search(key):
        return value
    if re.fullmatch(manager.harmless, key.removesuffix("[]")):
        return _QUERY.sub(r"\1", _LOGIN.sub("", value))
    return None


def harmless_variables(manager: PackageManager, environment: Mapping[str, str]) -> dict[str, str]:
    named = filter(re.compile(manager.variables).fullmatch, environment)
    return {
        name: shown
        for name in named
        for key, value in read_variables(manager, {name: environment[name]}).items()
        if (shown := harmless(manager, key, value))
    }


def harmless_text(manager: PackageManager, texts: Sequence[str]) -> str:
    """One file in place of `texts`, which come weakest first. It has no comments.

    If one cannot be read, neither can this, so the program fails as it would in a shell.
    """
    try:
        return {"ini": _ini, "toml": _toml, "lines": _lines}[manager.form](manager, texts)
    except (ValueError, configparser.Error):
        return _UNREADABLE


def _lines(manager: PackageManager, texts: Sequence[str]) -> str:
    # Line by line, since a list repeats its key.
    lines = (re.sub(r"\s[#;].*", "", line) for text in texts for line in text.splitlines())
    # A key alone turns a switch on. A stray word may be a credential, so the key must be known.
    is_known = re.compile(rf"\s*({manager.harmless})\s*").fullmatch
    lines = (f"{line}=true" if "=" not in line and is_known(line) else line for line in lines)
    pairs = (pair for line in lines for pair in PARSERS["lines"](line).items())
    kept = ((key, harmless(manager, key, value)) for key, value in pairs)
    return "".join(f"{key}={value}\n" for key, value in kept if value is not None)


def _ini(manager: PackageManager, texts: Sequence[str]) -> str:
    sections: dict[str, dict[str, str]] = {}
    for key, value in (pair for text in texts for pair in PARSERS["ini"](text).items()):
        section, _, name = key.partition(".")
        if (shown := harmless(manager, key, value)) is not None:
            sections.setdefault(section, {})[name] = " ".join(shown.split())
    return "".join(
        f"[{section}]\n" + "".join(f"{name} = {value}\n" for name, value in settings.items())
        for section, settings in sections.items()
    )


def _toml(manager: PackageManager, texts: Sequence[str]) -> str:
    import tomlkit

    def kept(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            pairs = ((name, kept(f"{key}.{name}".lstrip("."), v)) for name, v in value.items())
            return {name: each for name, each in pairs if each is not None} or None
        if isinstance(value, list):
            items = (kept(f"{key}.{number}", each) for number, each in enumerate(value))
            return [each for each in items if each is not None] or None
        shown = harmless(manager, key, str(value))
        return shown if shown is None or isinstance(value, str) else value

    tables = (kept("", tomllib.loads(text)) or {} for text in texts)
    return tomlkit.dumps({name: value for table in tables for name, value in table.items()})


def npmrc_files(survey: Survey, found: Found) -> dict[str, str]:
    """The whole text of each `.npmrc` that only its name hides."""
    texts = {}
    for path in sorted(path for path in found.hidden if path.endswith("/.npmrc")):
        if survey.scopes.reading.by_rules(path).verdict is Verdict.ALLOW:
            place = locate(survey.copy, path) or path
            with suppress(OSError), Cursor() as cursor, cursor.open(place) as file:
                texts[path] = file.read(LARGEST).decode("utf-8-sig", "replace")
    return texts


def npmrc_layers(survey: Survey, found: Found, shared: str) -> list[Layer]:
    """A layer, in `shared`, with the harmless keys of each of those files."""
    files = npmrc_files(survey, found)
    texts = [(path, harmless_text(NPM, [text])) for path, text in files.items()]
    # An overlay shows these folders' modes in place of the real ones'.
    ways = sorted(ways_to(path for path, _ in texts).keys() - {"/"})
    modes = tuple((way, mode_of(locate(survey.copy, way) or way)) for way in ways)
    return [Layer("/", _layer(tuple(texts), modes, shared), os.devnull)] if texts else []


@lru_cache(maxsize=64)
def _layer(
    texts: tuple[tuple[str, str], ...], folders: tuple[tuple[str, int], ...], shared: str
) -> str:
    layer = tempfile.mkdtemp(prefix="settings-", dir=shared)
    for folder, mode in folders:
        os.mkdir(layer + folder)
        os.chmod(layer + folder, stat.S_IMODE(mode) | 0o700)
    for path, text in texts:
        with open(layer + path, "w") as file:
            file.write(text)
        os.chmod(layer + path, 0o444)
    return layer
