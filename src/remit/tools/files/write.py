"""Write and Edit. Each works out a file's new content, which replaces exactly what was read."""

import asyncio
import os
import stat
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

from remit.fs.nodes import file_id, mover
from remit.policy import secrets
from remit.policy.builtins import READ, WRITE
from remit.policy.verdicts import Verdict
from remit.tools.files.calls import BadArgument, FileJob
from remit.tools.files.encoding import MARK, UTF_8, Binary, codec_of
from remit.tools.files.opening import Unusable, place_of, read_whole
from remit.tools.files.restoring import Original, too_large
from remit.tools.files.seen import LARGEST, Seen, digest_of
from remit.tools.tool import Result, Site
from remit.workspace.changes import Change, ChangeError, Store, render
from remit.workspace.changes.values import CHANGED, DELETED

_ATTEMPTS = 10
_turns: WeakValueDictionary[tuple[object, str], asyncio.Lock] = WeakValueDictionary()


class _File(NamedTuple):
    content: bytes
    status: os.stat_result
    digest: str


class Writing:
    """One call of Write or Edit. With `certificate`, it was judged as one on a certificate."""

    def __init__(self, tool: str, job: FileJob, site: Site, *, certificate: bool) -> None:
        self._tool, self._job, self._site, self._certificate = tool, job, site, certificate
        # The digest of the content that an approver was shown. Empty if there was no file.
        self._approved: str | None = None

    def for_approval(self) -> tuple[str | None, str | None]:
        """What an approval is bound to besides the arguments, and the patch that shows it.

        The arguments of a single Edit name all that it replaces.
        """
        basis = patch = None
        with suppress(BadArgument, OSError, ChangeError):
            if self._tool != WRITE and not self._job.arguments.get("replace_all"):
                return None, None
            self._approved = ""
            if old := self._current():
                basis = self._approved = old.digest
                name = self._job.policy.places.shown(self._job.path).lstrip("/")
                patch = render([(name, old.content, self._content(old)[0])])
        return basis, patch

    async def run(self, call_id: str) -> Result:
        job = self._job
        try:
            async with _turns.setdefault((asyncio.get_running_loop(), job.path), asyncio.Lock()):
                for _ in range(_ATTEMPTS):
                    # An Edit can be made again on what another process has just written.
                    if result := await self._attempt(call_id):
                        return result
            raise Unusable("keeps changing; try again")
        except (BadArgument, OSError) as error:
            return Result(job.failure(error), ok=False)
        except ChangeError as error:
            return Result(str(error), ok=False)

    async def _attempt(self, call_id: str) -> Result | None:
        job = self._job
        old, content, text = await asyncio.to_thread(self._prepare)
        mode = stat.S_IMODE(old.status.st_mode) if old else 0o644
        if job.prefix:
            await asyncio.to_thread(_save_in_temp, job, content, mode)
            return Result(text)
        expected = file_id(old.status.st_mode, old.digest) if old else None
        change = Change(job.path, content, expected, mode if old else 0)
        applied = await asyncio.to_thread(self._site.sandbox.stage.write, call_id, change)
        if (reason := applied.refused.get(job.path)) in (CHANGED, DELETED):
            return None
        if reason:
            raise Unusable(reason)
        changed = applied.changed
        if applied.unlinked:
            text += "; it had other hard links, and those keep the old content"
        seen, known = Seen(digest_of(content), step=self._site.step), self._known()
        if self._tool != WRITE:
            if not (known and old and known.digest == old.digest):
                return Result(text, changed=changed)
            seen = known._replace(
                digest=seen.digest, lines=() if known.first_unseen else seen.lines
            )
        return Result(text, changed=changed, seen={job.path: str(seen)})

    def _prepare(self) -> tuple[_File | None, bytes, str]:
        job = self._job
        if job.policy.judge(job.path, certificate=self._certificate).verdict is Verdict.DENY:
            raise Unusable("is outside the grant")
        Store(job.policy.places.state).recover()
        old = self._current()
        # A rename needs only the folder's permission, so the file's own is honoured here.
        if old and not (
            old.status.st_mode & 0o222 and os.access(place_of(job.path, job.layers), os.W_OK)
        ):
            raise Unusable("is read-only")
        if old and self._approved not in (None, old.digest):
            raise Unusable("has changed since this call was approved; make the call again")
        content, text = self._content(old)
        if self._tool == WRITE and not job.prefix:
            self._require_knowledge(old)
        contents = (old.content, content) if old else (content,)
        needs_name = self._certificate and not all(map(secrets.is_certificate, contents))
        if needs_name and job.policy.judge(job.path).verdict is Verdict.DENY:
            raise Unusable("has a secret's name, and may hold only certificates")
        return old, content, text

    def _current(self) -> _File | None:
        try:
            descriptor = self._job.open()
        except FileNotFoundError:
            if self._tool == WRITE:
                return None
            raise
        status = os.fstat(descriptor)
        content = read_whole(descriptor, LARGEST)
        return _File(content, status, digest_of(content))

    def _known(self) -> Seen | None:
        return Seen.recalled(self._site.seen.get(self._job.path), self._site.oldest_in_view)

    def _require_knowledge(self, old: _File | None) -> None:
        """Someone must have seen all that a Write replaces, unless the agent may not read it."""
        known = self._known()
        if old is None or not (old.content or known):
            return
        if self._approved == old.digest and (known is None or known.digest == old.digest):
            return
        reading = self._site.policy.paths(READ).judge(self._job.path, certificate=self._certificate)
        may_read = self._site.policy.grant.holds(READ) and reading.verdict is not Verdict.DENY
        if known and known.digest != old.digest:
            if may_read:
                raise Unusable("has changed since you read it; read it again")
            raise Unusable("has changed since you wrote it; write to another file")
        if may_read and known is None:
            raise Unusable("exists already; read it first, or use Edit")
        if known and known.learnt == self._site.step:
            raise Unusable("was read in this same turn; look at what it holds, then write it")
        if may_read and known and known.step < self._site.oldest_in_view:
            raise Unusable("is no longer whole in your context; use Edit, or read it again")
        if may_read and known and (line := known.first_unseen):
            raise Unusable(f"would lose line {line}, which you have not read whole; use Edit")

    def _content(self, old: _File | None) -> tuple[bytes, str]:
        """The new bytes, and what the model is told."""
        job = self._job
        text, codec = self._decoded(old.content if old else b"")
        mark = MARK if text.startswith(MARK) else ""
        original = Original(text.removeprefix(mark), job.keys)
        if self._tool == WRITE:
            text = original.written(self._argument("content").removeprefix(mark))
            said = f"{'Replaced' if old else 'Created'} {job.name}"
        else:
            before, after = self._argument("old_string"), self._argument("new_string")
            if not before:
                raise BadArgument("old_string is empty; give the text to replace")
            if before == after:
                raise BadArgument("old_string and new_string are the same")
            everywhere = job.arguments.get("replace_all", False)
            text, times = original.edited(before, after, everywhere=everywhere)
            said = f"Edited {job.name}" + (f" in {times} places" if times > 1 else "")
        try:
            content = (mark + text).encode(codec, "surrogateescape")
        except UnicodeEncodeError as error:
            char = error.object[error.start]
            raise Unusable(f"is in {codec}, which cannot hold U+{ord(char):04X}") from None
        if len(content) > LARGEST:
            raise too_large()
        return content, said

    def _decoded(self, content: bytes) -> tuple[str, str]:
        try:
            codec = codec_of(content)
        except Binary:
            if self._tool == WRITE:
                return "", UTF_8
            raise
        with suppress(UnicodeError):
            text = content.decode(codec, "surrogateescape")
            if codec == UTF_8 or text.encode(codec, "surrogateescape") == content:
                return text, codec
        raise Unusable(f"cannot be written back as {codec} without changing its other bytes")

    def _argument(self, name: str) -> str:
        text: str = self._job.arguments[name]
        try:
            text.encode()
        except UnicodeError:
            raise BadArgument(f"{name} is not valid Unicode") from None
        return text


def _save_in_temp(job: FileJob, content: bytes, mode: int) -> None:
    """Commands can plant links there, so the file is put in place by rename."""
    folder = job.policy.places.workspace
    with mover() as moving:
        for name in job.path[len(folder) :].split("/")[1:-1]:
            with suppress(FileExistsError):
                moving.source.mkdir(folder := f"{folder}/{name}")
        moving.source.write(draft := f"{folder}/.remit-{os.urandom(8).hex()}", content)
        moving.source.chmod(draft, mode)
        moving.rename(draft, job.path)
