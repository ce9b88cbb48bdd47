"""Fetches a repository from Hugging Face into a folder of GGUF files.

This runs as a process of its own, because neither a download nor numpy can be cancelled in a
thread. Each line of its output is a JSON object with `say` or `error`.
"""

import errno
import fcntl
import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError
from tqdm import tqdm  # type: ignore[import-untyped]

from remit.core.text import one_line
from remit.models.local.convert import convert, obstacle
from remit.models.model import ModelError

_PREFERRED = ("q4_k_m", "q4_0", "q4_k", "q5_k", "q6_k", "q8_0", "f16")
_PART = re.compile(r"-\d{5}-of-\d{5}\.gguf$")
_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
_NEEDED = ("config.json", "tokenizer.json")
_OPTIONAL = ("tokenizer_config.json", "chat_template.jinja")
_INSTEAD = "name a repository that has GGUF files, or a file as local:FILE.gguf"
_ANSWER_SECONDS = 30
# Eight-bit weights and their scales, from sixteen-bit ones.
_MOST_CONVERTED = 0.55


class _Tenths:
    """Says how far a job is, at each tenth."""

    def __init__(self, verb: str) -> None:
        self._verb = verb
        self._said = 0

    def __call__(self, part: float) -> None:
        if (tenths := min(int(part * 10), 10)) > self._said:
            self._said = tenths
            _report(say=f"{self._verb} {tenths * 10}%")


class _Repository:
    """One revision. Files that the hub's own cache lacks go to `work`, which is deleted later."""

    def __init__(self, name: str, work: Path) -> None:
        info = hub.model_info(name, timeout=_ANSWER_SECONDS)
        self.name = name
        self.files = sorted(file.rfilename for file in info.siblings or ())
        self._revision = info.sha
        self._work = work

    def size(self, file: str) -> int:
        url = hub.hf_hub_url(self.name, file, revision=self._revision)
        return hub.get_hf_file_metadata(url, timeout=_ANSWER_SECONDS).size or 0

    def cached(self, file: str) -> Path | None:
        for cache in (None, self._work):
            found = hub.try_to_load_from_cache(self.name, file, cache, self._revision)
            if isinstance(found, str):
                return Path(found).resolve()
        return None

    def get(self, file: str, bar: Any = None) -> Path:
        if found := self.cached(file):
            return found
        path = hub.hf_hub_download(
            self.name, file, revision=self._revision, cache_dir=self._work, tqdm_class=bar
        )
        return Path(path).resolve()

    def get_large(self, files: Sequence[str], *, growth: float) -> list[Path]:
        """Announce and download `files`, if they fit, with `growth` times their size to spare."""
        sizes = {file: self.size(file) for file in files}
        missing = sum(size for file, size in sizes.items() if not self.cached(file))
        needed, free = missing + growth * sum(sizes.values()), shutil.disk_usage(self._work).free
        if needed > free:
            raise ModelError(
                f"{self.name} needs {_amount(needed)} in {self._work.parent}, which has "
                f"{_amount(free)} free; make room, or point XDG_CACHE_HOME at another disk"
            )
        if missing:
            _report(say=f"downloading {self.name} ({_amount(missing)}); this happens once")
        return [self.get(file, _bar(Path(file).name)) for file in files]


def _bar(name: str) -> type:
    progress = _Tenths(f"{name}: downloaded")

    class Bar(tqdm):  # type: ignore[misc]
        def display(self, *_: Any, **__: Any) -> None:
            progress(self.n / self.total if self.total else 0)

    return Bar


def best_gguf(files: Sequence[str]) -> list[str]:
    """The parts of one quantisation, of about four bits if there is one."""

    def rank(file: str) -> int:
        return next(place for place, kind in enumerate((*_PREFERRED, "")) if kind in file.lower())

    models = [file for file in files if file.endswith(".gguf") and "mmproj" not in file.lower()]
    best = min(models, key=rank, default="")
    return [file for file in models if _PART.sub("", file) == _PART.sub("", best)]


def _take(repository: _Repository, parts: Sequence[str], folder: Path) -> None:
    for part, path in zip(parts, repository.get_large(parts, growth=0), strict=True):
        try:
            os.link(path, folder / Path(part).name)
        except OSError:
            shutil.copyfile(path, folder / Path(part).name)


def _make(repository: _Repository, checkpoint: Path, folder: Path) -> None:
    name, files = repository.name, repository.files
    weights = [file for file in files if _WEIGHTS.fullmatch(file)]
    if not weights or not set(_NEEDED) <= set(files):
        raise ModelError(f"{name} has no GGUF file, nor safetensors with a tokenizer; {_INSTEAD}")
    for file in set(files) & {*_NEEDED, *_OPTIONAL}:
        (checkpoint / file).symlink_to(repository.get(file))
    if why := obstacle(checkpoint):
        raise ModelError(f"{name} has no GGUF file and cannot be converted, as {why}; {_INSTEAD}")
    paths = repository.get_large(weights, growth=_MOST_CONVERTED)
    for file, path in zip(weights, paths, strict=True):
        (checkpoint / file).symlink_to(path)
    _report(say=f"converting {name} for llama.cpp; this happens once")
    try:
        convert(checkpoint, folder / "model.gguf", _Tenths("converted"))
    except (LookupError, TypeError, ValueError) as error:
        raise ModelError(f"{name} cannot be converted ({error!r}); {_INSTEAD}") from error


def _fetch(name: str, target: Path) -> None:
    """`target` appears whole or not at all. A second try keeps the files that had arrived."""
    work = target.with_name(f".{target.name}.partial")
    checkpoint, folder = work / "checkpoint", work / "gguf"
    for leftover in work.rglob("*.incomplete"):
        leftover.unlink()
    for scratch in (checkpoint, folder):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
    repository = _Repository(name, work)
    if parts := best_gguf(repository.files):
        _take(repository, parts, folder)
    else:
        _make(repository, checkpoint, folder)
    for file in folder.iterdir():
        with file.open("rb") as written:
            os.fsync(written.fileno())
    shutil.rmtree(target, ignore_errors=True)
    folder.rename(target)
    shutil.rmtree(work)
    _report(say=f"saved in {target}")


def _fetch_once(name: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.with_name(f".{target.name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _report(say=f"waiting for another process that is fetching {name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not any(target.glob("*.gguf")):
            _fetch(name, target)


def _explain(error: Exception, name: str, target: Path) -> str:
    if isinstance(error, ModelError):
        return str(error)
    if isinstance(error, HfHubHTTPError) and error.response.status_code in {401, 403, 404}:
        return (
            f"Hugging Face has no model {name} that you may read ({error.response.status_code}); "
            "check the name, and set HF_TOKEN if the model is gated or private"
        )
    if isinstance(error, OSError) and (error.filename or error.errno == errno.ENOSPC):
        return (
            f"cannot save {name} in {target.parent}: {error.strerror}; "
            "mend that, or point XDG_CACHE_HOME at another folder"
        )
    return (
        f"cannot fetch {name} ({one_line(str(error) or type(error).__name__, 160)}); its first use "
        "needs the network and free disk, so try again, or name a file as local:FILE.gguf"
    )


def _amount(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _report(**line: str) -> None:
    print(json.dumps(line), flush=True)


def main(name: str, folder: str) -> int:
    try:
        _fetch_once(name, Path(folder))
    except Exception as error:  # The hub's client raises those of several HTTP libraries.
        _report(error=_explain(error, name, Path(folder)))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
