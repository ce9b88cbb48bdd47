"""Keeping Apple's programs out of the user's shared temp folder, which commands cannot open."""

import sys

from remit.sandbox.profile import PACKAGE


def for_apple(variables: dict[str, str]) -> dict[str, str]:
    """On macOS, what to change in a command's `variables`."""
    if sys.platform != "darwin":
        return {}
    folders = variables["PATH"].split(":")
    # Only Apple's own mktemp is stood in for.
    at = folders.index("/usr/bin") if "/usr/bin" in folders else len(folders)
    folders.insert(at, f"{PACKAGE}/workspace/view/toolchains/macos")
    return {
        "PATH": ":".join(folders),
        # /usr/bin/git, make and cc note here where the real programs are. Through the user's own
        # file, a command could choose what they run outside the sandbox.
        "xcrun_db": f"{variables['TMPDIR']}/xcrun_db",
        "TMPPREFIX": f"{variables['TMPDIR']}/zsh",
        # Older releases have no C.UTF-8.
        "LANG": "en_US.UTF-8",
    }
