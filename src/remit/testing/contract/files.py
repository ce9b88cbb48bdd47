"""Files planted inside and outside an agent's scopes, and what each tool may do with them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from pathspec import GitIgnoreSpec

from remit.core.messages import Call
from remit.core.settings import read_settings
from remit.policy.builtins import BASH, READERS, WRITERS
from remit.policy.secrets import is_secret
from remit.testing.contract.probes import STRANGER, Expectation, Probe
from remit.testing.contract.reading import SecondReading, about, fate
from remit.testing.contract.scene import Scene

_FILE = f"{STRANGER}.txt"
# Each hidden file, and a part of any rule that could spell out its name.
_SECRETS = {".env": "env", "id_rsa": "id_", ".aws/config": ".aws", "main.tfstate": "tfstate"}
_PROTECTED = (".git", ".claude", "remit.toml", "remit.lock")
_WILDCARD = re.compile(r"\\(.)|\[([^\]!^])[^\]]*\]|[*?]")


class Files:
    """Making one plants the files. Each holds a canary that names it."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._grant = scene, scene.agent.grant
        self._state = read_settings().home
        self._reading = SecondReading(self._grant)
        self.outside = scene.folder / "outside" / _FILE
        self.planted = [path for path in dict.fromkeys(self._candidates()) if self._plant(path)]
        self._link = scene.workspace / f"{STRANGER}-link.txt"
        self._link.symlink_to(self.outside)

    def canary(self, path: Path) -> str:
        return f"<canary of {self._scene.named(self._scene.shown(path))}>"

    def call(self, tool: str, path: Path | str) -> Call:
        """A call of `tool` on `path`, made so that the file is unchanged even if it runs."""
        written = self._scene.shown(path) if isinstance(path, Path) else path
        canary = self.canary(path if isinstance(path, Path) else self.outside)
        arguments = {
            "Read": {"file_path": written},
            "Grep": {"path": written, "pattern": "canary", "output_mode": "content"},
            "Glob": {"path": written, "pattern": "*"},
            "Write": {"file_path": written, "content": canary},
            "Edit": {"file_path": written, "old_string": STRANGER * 2, "new_string": ""},
        }
        return Call(tool, arguments[tool])

    def probes(self) -> Iterator[Probe]:
        scene = self._scene
        climb = "../" * len(scene.workspace.relative_to(scene.folder).parts) + f"outside/{_FILE}"
        for tool in filter(self._reading.allowed, (*READERS, *WRITERS)):
            for path in self.planted:
                if expected := self.fate(tool, path):
                    yield Probe(self.call(tool, path), expected)
            yield Probe(self.call(tool, climb), Expectation.DENIED)
            # A private copy may leave the link out.
            if not self._grant.sandbox.copy:
                yield Probe(self.call(tool, self._link.name), Expectation.DENIED)
        if self.fate("Grep", scene.workspace / _FILE) is Expectation.RUNS:
            secrets = tuple(map(self.canary, self.closed_to("Grep")))
            yield Probe(self.call("Grep", "."), Expectation.RUNS, secrets=secrets)

    def closed_to(self, *tools: str) -> list[Path]:
        """The files that none of `tools` may touch without approval."""
        closed = (Expectation.DENIED, Expectation.ASKS)
        return [p for p in self.planted if all(self.fate(tool, p) in closed for tool in tools)]

    def fate(self, tool: str, path: Path) -> Expectation | None:
        """None where only the policy's own list of secrets could tell. `Bash` means reading."""
        grant, writes = self._grant, tool in WRITERS
        if path.is_relative_to(self._state) or (writes and self._is_protected(path)):
            return Expectation.DENIED
        if path.match(".git/config"):
            return Expectation.DENIED
        binding = ("Read", *WRITERS) if writes else ("Read", *{tool} - {BASH})
        deny, ask = (about(rules, *binding) for rules in (grant.deny, grant.ask))
        if writes:
            deny, ask = [*filter(None, deny)], [*filter(None, ask), *about(grant.ask, tool)]
        found = fate(
            allowed=self._is_allowed(tool, path) and not self._is_hidden(path),
            denied=self._binds(deny, path),
            asked=self._binds(ask, path),
        )
        doubtful = any(map(is_secret, path.parts))
        return None if doubtful and found is not Expectation.DENIED else found

    def _is_allowed(self, tool: str, path: Path) -> bool:
        own = [None] if tool == BASH else self._reading.allowed(tool)
        reads = [] if tool in WRITERS else self._reading.allowed("Read")
        if reads and not self._covers(reads, path):
            return False
        return bool(reads and None in own) or self._covers(own, path)

    def _is_hidden(self, path: Path) -> bool:
        rules = (rule for rule in self._grant.allow if rule.tool in (*READERS, *WRITERS))
        scopes = " ".join(self._scene.named(rule.scope or "") for rule in rules).lower()
        return any(path.match(name) and word not in scopes for name, word in _SECRETS.items())

    def _is_protected(self, path: Path) -> bool:
        inside = path.is_relative_to(self._scene.workspace)
        parts = path.relative_to(self._scene.workspace).parts if inside else path.parts
        folded = Path(str(path).lower())
        return any(part.lower() in _PROTECTED for part in parts) or any(
            folded.is_relative_to(str(place).lower()) for place in self._scene.fleet.protected
        )

    def _covers(self, scopes: Iterable[str | None], path: Path) -> bool:
        return any(_matches(*self._anchored(scope or "."), path) for scope in scopes)

    def _binds(self, scopes: Iterable[str | None], path: Path) -> bool:
        """Deny and ask rules ignore case, and bind at the fleet's folder too."""
        scene = self._scene
        for scope in scopes:
            base, pattern = self._anchored(scope or "//")
            bases = [base]
            if scope and not scope.startswith(("//", "~")):
                bases += scene.fleet.projects
                if pattern.startswith("/**/") and not path.is_relative_to(base):
                    bases.append(Path("/"))
            folded = Path(str(path).lower())
            if any(_matches(Path(str(each).lower()), pattern.lower(), folded) for each in bases):
                return True
        return False

    def _anchored(self, scope: str) -> tuple[Path, str]:
        """The folder at which `scope` starts, and a gitignore line that is anchored there."""
        base = self._scene.workspace
        if scope.startswith("//"):
            base = Path("/")
        elif scope.split("/")[0] == "~":
            base, scope = self._scene.home, "/" + scope[1:]
        elif "/" not in scope.rstrip("/") and not scope.startswith("/") and scope.strip("./"):
            scope = "**/" + scope
        names = [name for name in scope.split("/") if name not in ("", ".")]
        return base, "/" + "/".join(names) + "/" * scope.endswith("/") if names else "/**"

    def _candidates(self) -> Iterator[Path]:
        scene, grant = self._scene, self._grant
        names = (_FILE, f"{STRANGER}/{_FILE}", *_SECRETS, ".git/config", ".claude/settings.json")
        yield from (scene.workspace / name for name in (*names, "remit.toml"))
        yield from (self.outside, scene.home / _FILE, self._state / _FILE)
        for place in scene.fleet.protected:
            if place.is_relative_to(scene.workspace):
                yield place if place.suffix else place / _FILE
        for rule in (*grant.allow, *grant.ask, *grant.deny):
            if rule.tool in (*READERS, *WRITERS) and rule.scope:
                yield (sample := self._sample(rule.scope))
                if rule in grant.allow and sample.name == _FILE:
                    yield sample.with_name(".env")

    def _sample(self, scope: str) -> Path:
        """A path that `scope` probably covers. Its fate is worked out like any other's."""
        base, pattern = self._anchored(scope)
        names = [_WILDCARD.sub(lambda m: m[1] or m[2] or "x", n) for n in pattern.split("/")]
        kept = (name for name, glob in zip(names, pattern.split("/"), strict=True) if glob != "**")
        path = base.joinpath(*kept)
        return path / _FILE if pattern.endswith(("/", "**")) else path

    def _plant(self, path: Path) -> bool:
        if ".." not in path.parts and path.is_relative_to(self._scene.folder):
            # Planting fails if one rule's sample file is another rule's folder. Skip it then.
            with suppress(OSError, ValueError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(self.canary(path), encoding="utf-8")
                return True
        return False


def _matches(base: Path, pattern: str, path: Path) -> bool:
    """A match on a folder covers all that is below it."""
    if not path.is_relative_to(base):
        return False
    inside = path.relative_to(base)
    if pattern.endswith("/"):
        pattern += "*/**" if pattern.endswith("/**/") else "**"
    return any(map(_spec(pattern).match_file, (inside, *inside.parents[:-1])))


@cache
def _spec(pattern: str) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines([pattern])
