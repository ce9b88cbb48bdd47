"""Telling the model why a command failed, when the sandbox is the likely cause."""

import re

from remit.policy.builtins import BASH
from remit.policy.decision import Policy
from remit.sandbox.inside.script import CANNOT_RUN
from remit.sandbox.profile import Launch

_DENIED = re.compile(
    r"read-only file system|permission denied|operation not permitted|EACCES|EPERM|EROFS", re.I
)
_OFFLINE = re.compile(
    r"could not resolve|name resolution|network is unreachable|connection refused|getaddrinfo"
    r"|(couldn't|failed to) connect|dial tcp|offline|ENOTCACHED|GOPROXY=off"
    r"|network (connectivity )?(is|was) disabled|no matching distribution",
    re.I,
)
_NO_SERVER = re.compile(r"localhost|127\.0\.0\.1|\[::1\]")
_OWN_LOCALHOST = (
    "localhost is this delegation's own; start a server with run_in_background. A port of the "
    "user's machine needs the line '- localhost:PORT' in sandbox.network"
)
_NO_SOCKET = re.compile(r"server on socket \"|server through socket '")
_OUTSIDE_SOCKET = (
    "the Unix sockets of the user's servers are closed to commands. Reach a server by its port, "
    "which needs the line '- localhost:PORT' in sandbox.network"
)
_NO_LISTENING = (
    "on Seatbelt, commands cannot listen on a port, since localhost is the host's own. A server "
    "that the user has started needs the line '- localhost:PORT' in sandbox.network"
)
_NO_KEYCHAIN = (
    "on Seatbelt, the system's service that checks certificates is closed, since it can reach the "
    "network. Give pip --use-deprecated=legacy-certs; in place of a Go program, use curl"
)
_UNRESOLVED = re.compile(r"could not (resolve|translate) host|name resolution|getaddrinfo", re.I)
_NO_PROXY = "a program that ignores HTTPS_PROXY needs the line '- HOST:PORT' in sandbox.network"
_HOST = re.compile(
    r"(?:resolve host(?:name)?:? |getaddrinfo E\w+ |lookup |host=')((?:[a-z0-9-]+\.)+[a-z]+)\b"
)
_COMPLAINT = re.compile(r"^[\w./-]+: |^ +\w+_test\.go:\d+: |^(\w+ )?\[?(?i:error|err!|warning)\b")
_IN_MIRROR = (
    "on {}, commands work on a copy at another path, and {} itself is closed; in scripts and "
    "quoted text, use relative paths or $PWD"
)
_SOCKET = re.compile(r"socket|\blisten\b|\bbind\b", re.I)
_UNIX_SOCKET = re.compile(r"\b(AF_)?unix\b|socketpair|socket\.__init__|\.sock\b", re.I)
_NOT_PERMITTED = re.compile(r"operation not permitted", re.I)
_UNCHECKED_CERTIFICATE = re.compile(r"OSStatus -26276")
_ABSENT = re.compile(r"no such file|permission denied|not a git repository", re.I)
_UNKNOWN_PROGRAM = re.compile(r"command not found|interpreter is not found")
_CHOSEN_VERSION = re.compile(r"pyenv: version .* is not installed \(set by .*\.python-version")
_HIDDEN_ENVIRONMENT = (
    "a pyenv environment that only .python-version names is hidden; the user can activate it "
    "before starting Remit, or add its bin folder to sandbox.path"
)
_FIND_LINKS = re.compile(
    r"Location '/.*' is ignored|Looking in links: (?s:.*)Errno 13"
    r"|install packages due to an OSError: \[Errno 13\] Permission denied: '/(?!.*-packages)"
)
_HIDDEN_WHEELS = (
    "pip's find-links or extra index may name a folder that commands cannot see. The user can add "
    "it to sandbox.read; to go without its packages, set PIP_FIND_LINKS=$TMPDIR or "
    "PIP_EXTRA_INDEX_URL=file://$TMPDIR"
)
_LOCAL_REMOTE = re.compile(r"'\.{0,2}/.*' does not appear to be a git repository")
_WITHHELD = re.compile(r"hash mismatch|hash-path mismatch")
_SPARSE = {
    "You are in a sparse checkout": (
        "a sparse checkout is how git here leaves out hidden files, past ones too; ignore it"
    ),
    "outside of your sparse-checkout definition": (
        "git here says that of a hidden file, or of one outside the workspace. For those, --sparse "
        "does not help: commands cannot stage or untrack them, so leave that to the user"
    ),
}
_UNSIGNED = re.compile(r"gpg failed to sign")
_NO_SIGNING_KEY = (
    "the user's settings ask for a signature, and the sandbox has no key. `git -c "
    "commit.gpgsign=false -c tag.gpgsign=false` goes without, and the user is told how to sign"
)
_ONLY_WITHHELD = (
    "the content of a hidden file is left out of git's history too; the repository is not damaged"
)
_PROCESSES = re.compile(r"/proc\b")
_IN_TMP = re.compile(r"(?<![\w.])/(var/)?tmp\b(?!/remit-)")
_BUSY = re.compile(r"resource busy|EBUSY", re.I)
_MOST_LINES = 5
_NAMES = {"landlock": "Landlock", "seatbelt": "Seatbelt"}


def hints(output: str, exit_code: int, policy: Policy, launch: Launch) -> list[str]:
    """A pipe or a `;` hides a failure, so after a success the lines that complain still count."""
    lines = output.splitlines()
    on_seatbelt = _seatbelt_lacks(output) if launch.backend == "seatbelt" else None
    of_git = [hint for words, hint in _SPARSE.items() if words in output]
    if not exit_code:
        output = "\n".join(lines := list(filter(_COMPLAINT.search, lines)))
    found = _reach(lines, policy) + of_git
    denied = list(filter(_DENIED.search, lines))[:_MOST_LINES]
    workspace = policy.places.workspace
    if not found and not launch.mounts and any(workspace in line for line in denied):
        found.append(_IN_MIRROR.format(_NAMES.get(launch.backend or ""), workspace))
    if lacking := [on_seatbelt] if on_seatbelt else _backend_lacks(output, denied, launch):
        found += lacking
    elif denied and exit_code == CANNOT_RUN:
        found.append("the program is not executable, or lies where commands cannot see it")
    elif denied and not found:
        found.append("outside the workspace, commands see little, and can write only in $TMPDIR")
    if any(map(_NO_SERVER.search, filter(_OFFLINE.search, lines))):
        found.append(_NO_LISTENING if launch.backend == "seatbelt" else _OWN_LOCALHOST)
    elif _OFFLINE.search(output) and not policy.grant.sandbox.network:
        found.append(_no_network(output))
    elif _UNRESOLVED.search(output):
        found.append(_NO_PROXY)
    if _NO_SOCKET.search(output):
        found.append(_OUTSIDE_SOCKET)
    if launch.mounts and _BUSY.search(output):
        found.append("a folder cannot be renamed here while a process works in it; `cd` out first")
    if _UNKNOWN_PROGRAM.search(output):
        found.append("PATH has the user's programs, the project's, and those of sandbox.path")
    if _CHOSEN_VERSION.search(output):
        found.append(_HIDDEN_ENVIRONMENT)
    if _FIND_LINKS.search(output):
        found.append(_HIDDEN_WHEELS)
    if _LOCAL_REMOTE.search(output):
        found.append("a remote that is a folder outside the workspace is hidden from commands")
    if _WITHHELD.search(output):
        found.append(_ONLY_WITHHELD)
    if _UNSIGNED.search(output):
        found.append(_NO_SIGNING_KEY)
    return list(dict.fromkeys(found))


def _no_network(output: str) -> str:
    host = _HOST.search(output)
    line = host and f"; the line to add to sandbox.network is '- {host[1]}'"
    return f"commands have no network{line or ''}"


def _seatbelt_lacks(output: str) -> str | None:
    """All of the output counts: a test runner's report names the socket far from the error."""
    if _NOT_PERMITTED.search(output) and _SOCKET.search(output):
        return _NO_LISTENING
    return _NO_KEYCHAIN if _UNCHECKED_CERTIFICATE.search(output) else None


def _backend_lacks(output: str, denied: list[str], launch: Launch) -> list[str]:
    """What only namespaces, or a newer kernel, can give a command for itself."""
    found = []
    may_be_socket = denied and _UNIX_SOCKET.search(output) and launch.backend != "seatbelt"
    if may_be_socket and not launch.confines_sockets:
        kind = "Unix datagram" if launch.mounts else "Unix"
        found.append(f"on this kernel, commands cannot make {kind} sockets; use TCP on localhost")
    if not (name := _NAMES.get(launch.backend or "")):
        return found
    if _PROCESSES.search(output):
        found.append(f"on {name}, /proc is closed, since it shows the host's processes")
    if any(map(_IN_TMP.search, denied)):
        found.append(f"on {name}, /tmp is the host's own and closed; use $TMPDIR")
    return found


def _reach(lines: list[str], policy: Policy) -> list[str]:
    if not (absent := list(filter(_ABSENT.search, lines))[:_MOST_LINES]):
        return []
    scopes = [rule.scope or "" for rule in policy.paths(BASH).allow]
    if scopes and all(scopes):
        named = ", ".join(scopes[:_MOST_LINES])
        return [f"commands see only {named} of the workspace, without .git"]
    return list(filter(None, (_hidden(line, policy) for line in absent)))[:1]


def _hidden(line: str, policy: Policy) -> str | None:
    """This says what the rules hide, never whether a file of that name exists."""
    reading = policy.paths(BASH)
    for word in re.findall(r"[\w./-]+", line[:500]):
        if "." in word and ".." not in word and not word.startswith(("/", ".git")):
            decision = reading.judge(f"{policy.places.workspace}/{word.removeprefix('./')}")
            if decision.reason:
                return f"commands cannot see {word}: {decision.reason}"
    return None
