"""Where each package manager keeps the user's settings and its cache, and what they hold."""

import configparser
import os
import re
import shutil
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from remit.core.errors import RemitError

_LARGEST = 2**20
_NONE = "(?!)"


class Cache(NamedTuple):
    """The first of `folders` that is set is the user's, and its packages lie in `parts`.

    Commands get a cache of their own, at the last of `folders`, with copies of the entries that
    the project's `locks` name. That takes time, so it waits for a command, or a name in the
    workspace, that matches `wanted`, and leaves out what the paths `installed` show to be there.
    With a `variable`, commands that have no network find their cache at the path of the user's.

    A cache with no `locks` holds only releases of package managers, so all its parts are shown.
    """

    folders: tuple[str, ...]
    parts: tuple[str, ...]
    locks: str = ""
    wanted: str = ""
    installed: str = ""
    variable: str = ""
    # Without checksums an entry can be guessed, so only what the user wrote in `locks` counts.
    has_checksums: bool = True


class PackageManager(NamedTuple):
    """`files` come weakest first. In one, `~` is the home folder and `$NAME` a variable.

    A variable that matches `variables` sets the key in its group, and beats the files. Of the
    keys, as patterns, `main` replace the `public` registry, and `extra` add others. Commands find
    the keys that are `harmless` in the file `shown`.
    """

    name: str
    files: tuple[str, ...] = ()
    form: Literal["ini", "toml", "lines"] = "lines"
    variables: str = _NONE
    public: tuple[str, ...] = ()
    main: str = _NONE
    extra: str = _NONE
    shown: str = ""
    harmless: str = _NONE
    cache: Cache | None = None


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


def _from_lines(text: str) -> dict[str, str]:
    pairs = re.findall(r"^[ \t]*([^\s#;=]+)[ \t]*=(.*)$", text, re.MULTILINE)
    return {key: value.strip().strip("\"'") for key, value in pairs}


PARSERS = {"ini": _from_ini, "toml": _from_toml, "lines": _from_lines}
_FOR_NPM = (
    r"(@[^:]+:)?registry|(public-)?hoist-pattern|node-linker|(virtual-store|modules|lockfile)-dir"
    r"|save-(prefix|workspace-protocol)|link-workspace-packages|resolution-mode|install-strategy"
    r"|package-import-method|(use-)?node-version|loglevel|omit|include|before|access|tag(-.+)?"
    r"|script-shell|verify-deps-before-run|(only|never|ignored)-built-dependencies|catalog-mode"
    r"|minimum-release-age-exclude|audit-level|replace-registry-host|os|cpu|libc|init[-.].+"
    r"|dist-?url|target|runtime|.+[-_](mirror|site)"
    r"|ignore-scripts|minimum-release-age|allow-git|trust-policy"
)
_PNPM_HOME = f"{'~/Library' if sys.platform == 'darwin' else '$XDG_DATA_HOME'}/pnpm"
_PYPI = ("https://pypi.org/simple", "https://files.pythonhosted.org")
_PYTHON_LOCKS = r".*requirements.*\.txt|pylock.*\.toml|(uv|poetry|pdm|Pipfile)\.lock"
# It stands for a file whose place depends on how Node was installed.
_GLOBAL_NPMRC = "$npm's global file"
_USERS_NPM = PackageManager(
    "npm",
    ("~/.npmrc", "$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig"),
    variables=r"(?i:npm_config_)(.+)",
)
PACKAGE_MANAGERS = (
    PackageManager(
        "pip",
        (
            *("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf"),
            *("$XDG_CONFIG_HOME/pip/pip.conf", "~/Library/Application Support/pip/pip.conf"),
            "$PIP_CONFIG_FILE",
        ),
        "ini",
        r"PIP_(.+)",
        _PYPI,
        main=r"(\w+\.)?index-url",
        extra=r"(\w+\.)?(extra-index-url|find-links)",
        shown="$XDG_CONFIG_HOME/pip/pip.conf",
        harmless=r"(\w+\.)?((extra-)?index-url|find-links|trusted-host|(no|only)-binary|format"
        r"|upgrade-strategy|progress-bar|root-user-action|use-feature)",
        cache=Cache(
            ("$PIP_CACHE_DIR", "$XDG_CACHE_HOME/pip"),
            ("wheels",),
            _PYTHON_LOCKS,
            r"\bpip3? (install|wheel)",
        ),
    ),
    PackageManager(
        "uv",
        ("/etc/uv/uv.toml", "$XDG_CONFIG_HOME/uv/uv.toml", "$UV_CONFIG_FILE"),
        "toml",
        r"UV_(.+)",
        _PYPI,
        main=r"(pip\.)?index-url|default-index",
        extra=r"index|index\.\d+\.url|(pip\.)?(extra-index-url|find-links)(\.\d+)?",
        shown="$XDG_CONFIG_HOME/uv/uv.toml",
        harmless=r"(pip\.)?(index(\.\d+\.(url|name|format))?|(default-|extra-)?index(-url)?"
        r"|find-links|index-strategy|resolution|prerelease|exclude-newer|allow-insecure-host"
        r"|python(-preference|-downloads)?|required-version|no-b(inary|uild)-package)(\.\d+)?",
        cache=Cache(
            ("$UV_CACHE_DIR", "$XDG_CACHE_HOME/uv"),
            ("wheels-v*", "archive-v*"),
            _PYTHON_LOCKS,
            r"\buv\b.* (sync|run|add|install)\b",
            installed=".venv/lib/*/site-packages/*.dist-info",
        ),
    ),
    PackageManager(
        "npm",
        (_GLOBAL_NPMRC, "$NPM_CONFIG_GLOBALCONFIG", "$npm_config_globalconfig", *_USERS_NPM.files),
        "lines",
        _USERS_NPM.variables,
        ("https://registry.npmjs.org",),
        main=r"registry",
        extra=r"@.+:registry",
        shown="~/.npmrc",
        harmless=_FOR_NPM,
        cache=Cache(
            ("$npm_config_cache", "$NPM_CONFIG_CACHE", "~/.npm"),
            ("_cacache/content-v2",),
            r"package-lock\.json|npm-shrinkwrap\.json",
            r"\bnpm (ci|i|install|add|update)\b",
        ),
    ),
    PackageManager(
        "pnpm",
        ("$XDG_CONFIG_HOME/pnpm/rc", "~/Library/Preferences/pnpm/rc"),
        "lines",
        r"(?i:pnpm_config_)(.+)",
        (),
        main=r"registry",
        extra=r"@.+:registry",
        shown="$XDG_CONFIG_HOME/pnpm/rc",
        harmless=_FOR_NPM,
        cache=Cache(
            ("$PNPM_HOME/store", f"{_PNPM_HOME}/store"),
            ("v*",),
            r"pnpm-lock\.yaml",
            r"\bpnpm\b.* (i|install|add|update|fetch)\b",
            installed="node_modules/.pnpm/lock.yaml",
        ),
    ),
    PackageManager(
        "cargo",
        tuple(f"$CARGO_HOME/{n}{e}" for n in ("config", "credentials") for e in ("", ".toml")),
        "toml",
        r"CARGO_(REGISTRIES_.+)",
        ("https://index.crates.io", "https://static.crates.io"),
        main=r"source\..+\.registry",
        extra=r"registries[.-].+[.-]index",
        shown="$CARGO_HOME/config.toml",
        harmless=r"(alias|build|term|net|profile|target|source|resolver|unstable|patch)\..+"
        r"|registries[.-].+[.-](index|protocol)|registry\.(default|global-credential-providers\..+)"
        r"|env\.(CC|CXX|AR|\w*FLAGS|\w+_TARGET|RUST_\w+)(\.value)?",
        # Cargo builds a crate again if it finds the source at another path.
        cache=Cache(
            ("$CARGO_HOME",), ("registry", "git"), r"Cargo\.lock", "[Cc]argo", variable="CARGO_HOME"
        ),
    ),
    PackageManager(
        "go",
        ("$XDG_CONFIG_HOME/go/env", "~/Library/Application Support/go/env", "$GOENV"),
        variables=r"(GO(?:PROXY|PRIVATE|NOPROXY|NOSUMDB|SUMDB|FLAGS|TOOLCHAIN|EXPERIMENT))",
        shown="$XDG_CONFIG_HOME/go/env",
        harmless=r"(?i:go(proxy|private|noproxy|nosumdb|sumdb|flags|toolchain|experiment|os|arch))",
        cache=Cache(("$GOMODCACHE", "$GOPATH/pkg/mod"), ("cache",), r"go(\.work)?\.sum", r"\bgo\b"),
    ),
    PackageManager(
        "pnpm's other releases",
        cache=Cache(("$PNPM_HOME/.tools", f"{_PNPM_HOME}/.tools"), ("*/*",), wanted="pnpm"),
    ),
    PackageManager(
        "corepack",
        cache=Cache(
            ("$COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack"), (".",), variable="COREPACK_HOME"
        ),
    ),
    PackageManager(
        "pre-commit",
        # Its index names each hook by its real path. The patches beside them are the user's work.
        cache=Cache(
            ("$PRE_COMMIT_HOME", "$XDG_CACHE_HOME/pre-commit"),
            ("repo*",),
            r"\.pre-commit-config\.ya?ml",
            r"pre.commit",
            has_checksums=False,
        ),
    ),
)
_DEFAULTS = {
    "~": "",
    "$XDG_CONFIG_HOME": "/.config",
    "$XDG_CACHE_HOME": "/.cache",
    "$XDG_DATA_HOME": "/.local/share",
    "$CARGO_HOME": "/.cargo",
    "$GOPATH": "/go",
}


def located(path: str, home: str, environment: Mapping[str, str]) -> str | None:
    """Where a path of the table lies. None if it begins with a variable that is not set."""
    path = global_npmrc(home, environment) if path == _GLOBAL_NPMRC else path
    first, slash, rest = path.partition("/")
    default = home + _DEFAULTS[first] if first in _DEFAULTS else first
    found = (environment.get(first[1:], "").partition(os.pathsep)[0] or default) + slash + rest
    return found if os.path.isabs(found) else None


def files_of(manager: PackageManager, home: str, environment: Mapping[str, str]) -> list[str]:
    """Those of its files that exist."""
    found = (located(file, home, environment) for file in manager.files)
    return [file for file in found if file and os.path.isfile(file)]


def global_npmrc(home: str, environment: Mapping[str, str]) -> str:
    """The file that `npm config set --global` writes. npm's own settings can move it."""
    npm, node = (
        os.path.realpath(shutil.which(name, path=environment.get("PATH")) or "/")
        for name in ("npm", "node")
    )
    settings = {"prefix": os.path.normpath(f"{node}/../..")}
    for file in (os.path.normpath(f"{npm}/../../npmrc"), *files_of(_USERS_NPM, home, environment)):
        with suppress(RemitError):
            settings |= read_file(_USERS_NPM, file)
    settings |= read_variables(_USERS_NPM, environment)
    # The name is fixed, so that no setting can lead to a file of another kind.
    folder = os.path.dirname(settings.get("globalconfig", "")) or f"{settings['prefix']}/etc"
    return re.sub(r"^(~|\$\{HOME\})", lambda _: home, f"{folder}/npmrc")


def read_file(manager: PackageManager, file: str) -> dict[str, str]:
    try:
        with open(file, encoding="utf-8-sig") as opened:
            return PARSERS[manager.form](opened.read(_LARGEST))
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
