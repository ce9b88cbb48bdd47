"""Makes an editable install import the mirror's code, where the mirror is not at the workspace's
own path. Any Python that a command starts runs this, so it keeps to the syntax of old ones."""

import os
import sys


def _moved(path: str) -> str:
    # The stage translates paths in variables, so this one has `:` for each `/`.
    workspace = os.environ.get("REMIT_WORKSPACE", "").replace(":", "/")
    stage = os.environ.get("REMIT_STAGE")
    if stage and workspace and (path + "/").startswith(workspace + "/"):
        return stage + path[len(workspace) :]
    return path


def _move_editable_installs() -> None:
    sys.path[:] = map(_moved, sys.path)
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            packages = getattr(module, "MAPPING", {})
            for package in packages:
                packages[package] = _moved(packages[package])
            for folders in getattr(module, "NAMESPACES", {}).values():
                folders[:] = map(_moved, folders)


def _run_the_interpreters_own() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = this


if __name__ == "sitecustomize":
    _move_editable_installs()
    _run_the_interpreters_own()
