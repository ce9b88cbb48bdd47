"""The programs and libraries that every sandbox sees, and those that a virtualenv needs."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from glob import glob

from remit.fs.links import route
from remit.policy.patterns import below
from remit.sandbox.profile import PACKAGE, PYTHON, Node

PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
if sys.platform == "darwin":
    PATH = ("/opt/homebrew/bin", *PATH)

_PROGRAMS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "include")
# Not /usr or /etc as a whole: containers keep applications in /usr/src, and /etc holds secrets.
_SETTINGS = (
    *("alternatives", "ld.so.cache", "ld-musl-*", "localtime", "timezone"),
    # Python's mimetypes, pip and others fail on a file that exists and cannot be opened.
    *("mime.types", "*-release", "debian_version", "python3*/sitecustomize.py"),
    *("services", "protocols"),
    *("passwd", "group", "nsswitch.conf", "hosts", "java*"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted"),
    *("pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/ca-trust"),
    "crypto-policies",
)
_CERTIFICATES = ("openssl*/openssl.cnf", "openssl*/cert.pem", "ca-certificates/cert.pem")
_MACOS = (
    *("/System/Library", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple"),
    *("/Library/Developer", "/Library/Frameworks", "/Applications/Xcode.app"),
    *("/private/var/db/dyld", "/private/var/db/timezone", "/private/var/select"),
    *(f"{brew}/{name}" for brew in ("/opt/homebrew", "/usr/local") for name in ("Cellar", "opt")),
    *(f"/opt/homebrew/{name}" for name in _PROGRAMS),
    # Homebrew's node and Xcode's git do not start without these.
    *(f"{brew}/etc/{name}" for brew in ("/opt/homebrew", "/usr/local") for name in _CERTIFICATES),
    "/Library/Preferences/com.apple.dt.Xcode.plist",
)
# The link that `xcode-select -p` reads, in newer and older releases.
_XCODE_CHOICE = ("/private/var/select/developer_dir", "/private/var/db/xcode_select_link")


@cache
def system_paths() -> tuple[str, ...]:
    """These include Remit's package and its interpreter, which every worker starts from."""
    wanted = [f"{top}/{name}" for top in ("", "/usr", "/usr/local") for name in _PROGRAMS]
    wanted += [f"{os.path.realpath('/etc')}/{name}" for name in _SETTINGS]
    wanted += ["/usr/local/go", "/nix/store", *(_MACOS if sys.platform == "darwin" else ())]
    found = [path for pattern in wanted for path in sorted(glob(pattern))]
    # Xcode's programs load frameworks from the whole application, not only from that folder.
    found += [path.removesuffix("/Contents/Developer") for path in _existing([*_XCODE_CHOICE])]
    # The last two are parts of a framework build on macOS.
    libraries = [f"{sys.base_prefix}/{name}" for name in ("lib", "lib64", "Python", "Resources")]
    return (*found, PYTHON, _source_folder(), *_existing(libraries))


def _source_folder() -> str:
    """An editable install is found by listing its parent, as pytest does for Remit's plugin."""
    parent, name = os.path.split(PACKAGE)
    with suppress(OSError):
        if os.listdir(parent) == [name]:
            return parent
    return PACKAGE


@cache
def system_trees() -> tuple[Node, ...]:
    paths = outermost(system_paths())
    return tuple(Node(p, "read", link=os.readlink(p) if os.path.islink(p) else None) for p in paths)


def outermost(paths: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.rstrip("/").split("/")):
        if not kept or below(path, kept[-1]) is None:
            kept.append(path)
    return kept


def package_folders() -> list[str]:
    """Where the packages that Remit's own interpreter can import are installed.

    Some installers, such as Nix and `uv run --with`, join several environments on the path.
    """
    names = ("site-packages", "dist-packages")
    return _existing([folder for folder in sys.path if os.path.basename(folder) in names])


def virtualenv_paths(path: str, plantable: Callable[[str], bool]) -> list[str]:
    """If `path` is a virtualenv or its bin folder: its parts, and those of its base interpreter.

    These show likely secrets. So where a folder is `plantable`, that is, an agent could have made
    it look like Python's, only its packages count, and it is no base.
    """
    venv = os.path.dirname(path) if os.path.basename(path) == "bin" else path
    if not os.path.isfile(f"{venv}/pyvenv.cfg"):
        return []
    parts = list(_PROGRAMS)
    if plantable(venv):
        parts = [*glob("lib*/python3*", root_dir=venv), *glob("lib*/pypy3*", root_dir=venv)]
        parts += ["lib64"] if os.path.islink(f"{venv}/lib64") else []
    found = [f"{venv}/{name}" for name in ("pyvenv.cfg", *parts)]
    *links, python = route(f"{venv}/bin/python")
    for base in dict.fromkeys((os.path.dirname(os.path.dirname(python)), *_homes(venv))):
        if not plantable(base) and glob("lib*/python3*/os.py", root_dir=base):
            found += [*links, *(f"{base}/{name}" for name in ("bin", "lib", "lib64", "include"))]
    return [each for each in found if os.path.lexists(each)]


def _homes(venv: str) -> list[str]:
    try:
        with open(f"{venv}/pyvenv.cfg", encoding="utf-8-sig", errors="replace") as file:
            pairs = [line.partition("=") for line in file.read(2**16).splitlines()]
    except OSError:
        return []
    homes = [value.strip() for key, _, value in pairs if key.strip().lower() == "home"]
    return [os.path.dirname(os.path.realpath(home)) for home in homes if home.startswith("/")]


def _existing(paths: list[str]) -> list[str]:
    return [os.path.realpath(path) for path in paths if os.path.exists(path)]
