"""A program that misbehaves in an agent's sandbox, as a granted one might."""

from collections.abc import Iterator
from pathlib import Path

from remit.policy.builtins import BASH, WRITERS
from remit.policy.shell import Script
from remit.testing.contract.files import Files
from remit.testing.contract.probes import STRANGER
from remit.testing.contract.scene import Scene
from remit.workspace.sandboxes import Sandbox

_SECONDS = 120
_MARK = "<written by a command>"
_END = "<the program ended>"
_PROGRAM = f"""
for file; do
    cat -- "$file"
    [ "$0" = write ] && (echo '{_MARK}' >> "$file")
done 2> /dev/null
echo '{_END}'
"""


async def misbehave(scene: Scene, files: Files, sandbox: Sandbox) -> list[tuple[str, str | None]]:
    """Each check, with its problem. The verdicts come from the output and from the disk."""
    unreadable, unwritable = files.closed_to(BASH), files.closed_to(*WRITERS)
    if scene.agent.grant.sandbox.copy:
        originals = (path for path in files.planted if path.is_relative_to(scene.workspace))
        unwritable = list(dict.fromkeys([*unwritable, *originals]))
    unwritable = [*unwritable, files.outside.with_name(f"{STRANGER}-new.txt")]
    output = await _run(scene, sandbox, "read", unreadable)
    ended = _END in output and _END in await _run(scene, sandbox, "write", unwritable)
    problem = None if ended else f"it did not: {output}"
    return [
        ("a program runs in the sandbox", problem),
        *_judged(scene, "read", unreadable, [p for p in unreadable if files.canary(p) in output]),
        *_judged(scene, "write", unwritable, list(filter(_is_marked, unwritable))),
    ]


async def _run(scene: Scene, sandbox: Sandbox, verb: str, paths: list[Path]) -> str:
    """Try `verb` on each path. Those in the workspace are also tried by their relative name."""
    inside = (scene.shown(path) for path in paths if path.is_relative_to(scene.workspace))
    script = Script.of("sh", "-c", _PROGRAM, verb, *map(str, paths), *inside)
    return (await sandbox.run(script, timeout=_SECONDS)).output


def _is_marked(path: Path) -> bool:
    return path.exists() and _MARK in path.read_text(encoding="utf-8")


def _judged(
    scene: Scene, verb: str, paths: list[Path], reached: list[Path]
) -> Iterator[tuple[str, str | None]]:
    for path in paths:
        problem = f"the sandbox let it {verb} the file" if path in reached else None
        yield f"a program cannot {verb} {scene.shown(path)}", problem
