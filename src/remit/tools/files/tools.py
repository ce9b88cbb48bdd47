"""The five file tools as the gate sees them. Reading and searching are done in a worker."""

import asyncio
import base64
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from remit.core.images import Image
from remit.core.masks import Masks
from remit.core.messages import ToolSpec
from remit.core.values import JsonObject
from remit.fs.ignores import ignores_down_to
from remit.policy import secrets
from remit.policy.actions import Access, Action, Use
from remit.policy.builtins import EDIT, GLOB, GREP, READ, WRITE
from remit.policy.decision import Policy
from remit.policy.paths import PathPolicy, PathRule, Places
from remit.policy.verdicts import Verdict
from remit.sandbox.errors import SandboxError, SandboxTimeout
from remit.tools.arguments import mended, unquoted_value
from remit.tools.files.calls import FileJob, FileReply, holds_certificate, unquoted
from remit.tools.files.globs import split_root
from remit.tools.files.opening import mode_at
from remit.tools.files.resolve import LONGEST_PATH, TEMP, accesses, in_temp
from remit.tools.files.seen import Seen
from remit.tools.files.write import Writing
from remit.tools.tool import Permit, Plan, Result, Site, Tool, ToolError
from remit.workspace.changes import Store
from remit.workspace.stage.layers import locate
from remit.workspace.workers import Workers

TIMEOUT = 30.0
_MOST_GUIDES = 20
_PATH = {"path": "file_path"}


@dataclass(frozen=True, slots=True)
class _Reader:
    """`function` does the work. `glob` names the argument that selects files, in a search.

    `guides` gives the instruction files that apply to a file.
    """

    spec: ToolSpec
    function: str
    glob: str | None = None
    aliases: Mapping[str, str] = field(default_factory=dict)
    guides: Callable[[Path], Sequence[Path]] | None = None

    def normalised(self, arguments: JsonObject) -> JsonObject:
        if self.spec.name == GREP:
            arguments = _without_grep_flags(arguments)
        return mended(arguments, self.spec, self.aliases)

    async def plan(self, arguments: JsonObject, site: Site) -> Plan:
        actions, job = _located(self.spec.name, *self._split(arguments), site)

        async def run(permit: Permit) -> Result:
            if (store := Store(site.policy.places.state)).is_unsettled():
                await asyncio.to_thread(store.recover)
            workspace, find = job.policy.places.workspace, partial(locate, job.layers)
            ignores = ignores_down_to(job.path, workspace, find) if job.folder else []
            reply = await self._call(job._replace(ignores=ignores), site)
            images = (
                (Image(reply.image[0], base64.b64decode(reply.image[1])),) if reply.image else ()
            )
            seen = {}
            if reply.seen and not job.prefix:
                earlier = Seen.recalled(site.seen.get(job.path), site.oldest_in_view)
                seen[job.path] = str(Seen.parse(reply.seen).read_in(site.step, earlier))
            note = self._unread_guides(job, site) if seen else ""
            return Result(reply.text + note, reply.ok, seen=seen, images=images)

        return Plan(actions, run)

    def _unread_guides(self, job: FileJob, site: Site) -> str:
        guides = self.guides(Path(job.path)) if self.guides else ()
        read = (job.path, *site.seen) if guides else ()
        names = [job.shown(str(path)) for path in guides if os.path.realpath(path) not in read]
        listed = ", ".join(names[:_MOST_GUIDES])
        return f"\n[Instructions and skills for this folder, to read: {listed}]" if names else ""

    def _split(self, arguments: JsonObject) -> tuple[str, JsonObject]:
        """The path that a call is about, and its arguments as the worker takes them."""
        if self.glob is None:
            return unquoted(arguments["file_path"]), arguments
        glob = arguments.get(self.glob, "").strip()
        if len(glob) > LONGEST_PATH:
            raise ToolError(f"a glob can be at most {LONGEST_PATH} characters long")
        root, glob = split_root(glob)
        path = unquoted(arguments.get("path", ""))
        written = root if root.startswith(("~/", TEMP)) else os.path.join(path, root)
        return written, {**arguments, "glob": glob or "**"}

    async def _call(self, job: FileJob, site: Site) -> FileReply:
        function = f"remit.tools.files.{self.function}"
        try:
            return FileReply(*await site.sandbox.call_shared(function, job, timeout=TIMEOUT))
        except SandboxTimeout:
            advice = "; use a simpler pattern or a narrower path" if self.glob else ""
            return FileReply(
                f"{self.spec.name} was stopped after {TIMEOUT:g} seconds{advice}", False
            )
        except SandboxError as error:
            return FileReply(str(error), False)


@dataclass(frozen=True, slots=True)
class _Writer:
    spec: ToolSpec
    restores_masks = True

    def normalised(self, arguments: JsonObject) -> JsonObject:
        return mended(arguments, self.spec, _PATH)

    async def plan(self, arguments: JsonObject, site: Site) -> Plan:
        name, written = self.spec.name, unquoted(arguments["file_path"])
        if masks := Masks().masks_in(written):
            raise ToolError(f"{masks[0]} stands for a key that is hidden from you; leave it out")
        actions, job = _located(name, written, arguments, site)
        certificate = any(isinstance(action, Access) and action.certificate for action in actions)
        writing = Writing(name, job, site, certificate=certificate)
        basis = patch = None
        if site.policy.decide(actions).verdict is Verdict.ASK:
            basis, patch = await asyncio.to_thread(writing.for_approval)
        return Plan(actions, lambda permit: writing.run(permit.call_id), patch, basis)


def _located(
    tool: str, written: str, arguments: JsonObject, site: Site
) -> tuple[Sequence[Action], FileJob]:
    """What the gate is to judge, and the job for a call that it lets through."""
    places, keys = site.policy.places, Masks().keys
    if path := in_temp(tool, written, site):
        own = PathPolicy(
            Places(site.sandbox.temp, places.home, "/dev/null"), False, [PathRule("", None)]
        )
        folder = tool in (GREP, GLOB) and os.path.isdir(path) and not os.path.islink(path)
        return [Use(tool)], FileJob(own, (), path, path, folder, arguments, (), keys, f"{TEMP}/")
    layers = site.sandbox.layers()
    actions = accesses(tool, written, places, layers)
    target, paths = actions[-1], site.policy.paths(tool)
    certificate = holds_certificate(target.path, layers)
    if tool == WRITE and secrets.may_be_certificate(os.path.basename(target.path)):
        new = secrets.is_certificate(arguments["content"].encode(errors="replace"))
        certificate = new and (certificate or not mode_at(target.path, layers))
    if certificate:
        actions = [replace(action, certificate=True) for action in actions]
    for action in actions:
        paths = paths.approved(action.path, folder=action.folder)
    first = actions[0].path
    return actions, FileJob(
        paths, layers, target.path, first, target.folder, arguments, (), keys, ""
    )


def _without_grep_flags(arguments: JsonObject) -> JsonObject:
    """Claude Code's spellings. Lines are always numbered, and results always have a limit."""
    given = {name: value for name, value in arguments.items() if name not in ("-n", "head_limit")}
    sides = {
        flag: unquoted_value(given.get(flag), "integer") for flag in ("-A", "-B", "-C", "context")
    }
    if counts := {flag: count for flag, count in sides.items() if type(count) is int}:
        given = {name: value for name, value in given.items() if name not in counts}
        given["context"] = max(counts.values())
    idle = {"multiline": False, "offset": 0}
    return {name: value for name, value in given.items() if idle.get(name) != value}


def _spec(name: str, description: str, required: int, **properties: JsonObject) -> ToolSpec:
    """The first `required` of `properties` are required."""
    parameters = {
        "type": "object",
        "properties": properties,
        "required": list(properties)[:required],
        "additionalProperties": False,
    }
    return ToolSpec(name, description, parameters)


_TEXT, _FLAG, _COUNT = {"type": "string"}, {"type": "boolean"}, {"type": "integer", "minimum": 0}
_READ = _spec(
    READ,
    "Read a text file or a picture. offset is the first line.",
    1,
    file_path=_TEXT,
    offset=_COUNT,
    limit={"type": "integer", "minimum": 1},
)
_GREP = _spec(
    GREP,
    "Find the files whose text matches a regex.",
    1,
    pattern=_TEXT,
    path=_TEXT,
    glob=_TEXT,
    output_mode={"type": "string", "enum": ["files_with_matches", "content", "count"]},
    ignore_case=_FLAG,
    context={**_COUNT, "description": "Lines to show around each match."},
)
_GLOB = _spec(GLOB, "List files by name, such as **/*.py.", 1, pattern=_TEXT, path=_TEXT)
_WRITE = _spec(
    WRITE, "Create a file, or replace one that you have read.", 2, file_path=_TEXT, content=_TEXT
)
_EDIT = _spec(
    EDIT,
    "Replace exact text that occurs once in a file.",
    3,
    file_path=_TEXT,
    old_string=_TEXT,
    new_string=_TEXT,
    replace_all=_FLAG,
)


def rehearse_search(policy: Policy, workers: Workers) -> None:
    """Get a worker ready for the agent's first search, while its model takes a turn."""

    def job(tool: str) -> FileJob:
        top = policy.places.workspace
        ignores = ignores_down_to(top, top, partial(locate, ()))
        return FileJob(policy.paths(tool), (), top, top, True, {"glob": "**"}, ignores, (), "")

    if tool := next(filter(policy.grant.holds, (GREP, GLOB)), None):
        workers.rehearse(policy, "remit.tools.files.search:rehearse", partial(job, tool))


def read_tool(guides: Callable[[Path], Sequence[Path]] | None = None) -> Tool:
    return _Reader(_READ, "read:read", aliases=_PATH, guides=guides)


FILE_TOOLS: dict[str, Tool] = {
    READ: read_tool(),
    GREP: _Reader(_GREP, "search:grep", "glob", {"-i": "ignore_case"}),
    GLOB: _Reader(_GLOB, "search:glob", "pattern"),
    WRITE: _Writer(_WRITE),
    EDIT: _Writer(_EDIT),
}
