"""What every function in a worker shares: its payload, its own check, and its reply."""

import json
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple

from remit.policy import secrets
from remit.policy.paths import PathPolicy
from remit.policy.verdicts import Verdict
from remit.tools.files.opening import Unusable, open_file, read_whole
from remit.workspace.stage.layers import Layer

MOST_CHARACTERS = 30_000


class BadArgument(ValueError):
    """The call's arguments make no sense. The message stands alone."""


class FileJob(NamedTuple):
    """`path` is the judged target, and `written` the same place as the model named it.

    `ignores` holds the text of each ignore file down to `path`, after the folder it governs. `keys`
    pairs each key with its mask. `prefix` goes before every name that is shown.
    """

    policy: PathPolicy
    layers: Sequence[Layer]
    path: str
    written: str
    folder: bool
    arguments: dict[str, Any]
    ignores: Sequence[tuple[str, str]]
    keys: Sequence[tuple[str, str]]
    prefix: str

    @property
    def name(self) -> str:
        return self.shown(self.written)

    def shown(self, path: str) -> str:
        return quoted(self.prefix + self.policy.places.shown(path))

    def masked(self, text: str) -> str:
        for key, mask in self.keys:
            text = text.replace(key, mask)
        return text

    def open(self) -> int:
        try:
            return open_file(self.path, self.layers)
        except FileNotFoundError:
            self._refuse_twin()
            raise

    def _refuse_twin(self) -> None:
        """Name the file that was probably meant. This also keeps Write from making a second."""
        from remit.tools.files.lookalikes import twin_of

        twin = twin_of(self.path, self.layers)
        # A name that the grant hides is not given away.
        if twin and (self.policy.allows(twin) or self.policy.enters(twin)):
            name = self.prefix + self.policy.places.shown(twin)
            spelt = quoted(name) if name.isascii() else json.dumps(name)
            raise Unusable(
                f"does not exist, but {spelt} does, which only looks the same; "
                "write the path exactly as here, with any quotes and escapes"
            ) from None

    def confine(self) -> None:
        """The gate has judged the path already. This guards against a slip there."""
        certificate = holds_certificate(self.path, self.layers)
        decision = self.policy.judge(self.path, folder=self.folder, certificate=certificate)
        enters = self.folder and self.policy.enters(self.path)
        if decision.verdict is Verdict.DENY and not enters:
            raise Unusable("is outside the grant")

    def failure(self, error: BadArgument | OSError) -> str:
        if isinstance(error, BadArgument):
            return str(error)
        if isinstance(error, Unusable):
            return f"{self.name} {error}"
        if isinstance(error, FileNotFoundError):
            return f"{self.name} does not exist"
        return f"{self.name}: {error.strerror}"


class FileReply(NamedTuple):
    """`seen` is a `Seen` as text. `image` is a media type, and the picture in base 64."""

    text: str
    ok: bool = True
    seen: str | None = None
    image: tuple[str, str] | None = None


def served(work: Callable[[FileJob], FileReply]) -> Callable[[Any], FileReply]:
    """Make `work` take its FileJob as JSON, and reply to a failure."""

    @wraps(work)
    def serve(payload: Any) -> FileReply:
        policy, layers, *rest = payload
        job = FileJob(PathPolicy.from_json(policy), [Layer(*layer) for layer in layers], *rest)
        try:
            job.confine()
            return work(job)
        except (BadArgument, OSError) as error:
            return FileReply(job.failure(error), ok=False)

    return serve


def holds_certificate(path: str, layers: Sequence[Layer]) -> bool:
    """Whether this is a public certificate, which only has a secret's name."""
    if not secrets.may_be_certificate(path.rpartition("/")[2]):
        return False
    try:
        content = read_whole(open_file(path, layers), secrets.LARGEST_CERTIFICATE)
    except OSError:
        return False
    return secrets.is_certificate(content)


def quoted(path: str) -> str:
    """`path` on one line: as a JSON string, if it has a control character or a stray byte."""
    return path if path.isprintable() and not path.startswith('"') else json.dumps(path)


def unquoted(written: str) -> str:
    """The inverse of `quoted`. A path that is not ASCII may be written in JSON too."""
    try:
        path = json.loads(written) if written.startswith('"') else written
    except ValueError:
        return written
    is_escaped = not path.isascii() and json.dumps(path) == written
    return path if is_escaped or quoted(path) == written else written
