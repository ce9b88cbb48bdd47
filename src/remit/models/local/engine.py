"""llama.cpp, loaded into this process.

xllamacpp always opens a loopback listener, so it gets a random key. Requests use that listener
too: unlike a direct call, they can be cancelled, by hanging up.
"""

import asyncio
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from remit.core.text import one_line
from remit.core.values import JsonObject
from remit.models.hosted.endpoints import Endpoint
from remit.models.hosted.failures import message_in
from remit.models.hosted.http import Server
from remit.models.model import ModelError
from remit.models.wire.chat_stream import Joiner
from remit.models.wire.common import ErrorReply, NoReply, UnreadableReply, object_of

# llama.cpp can stop only between batches of a prompt, and larger ones are no faster on a CPU.
_BATCH = 64
_MOST_THREADS = 8
# Holds the state of the agents that are waiting, so that none reads its prompt twice.
_PREFIX_CACHE_MIB = 2048
# Spaced as the prompt's own JSON is. Free white space would let a model go on for ever.
_SPACING = {
    "x-guidance": {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
}


class ContextFull(ModelError):
    """The prompt is longer than the context."""


def llama() -> ModuleType:
    # OpenMP reads this once, as it loads. Its spinning threads crawl on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("LLGUIDANCE_LOG_LEVEL", "0")
    import xllamacpp  # type: ignore[import-untyped]

    module: ModuleType = xllamacpp
    return module


def grammar_of(schema: JsonObject) -> str:
    try:
        return str(llama().json_schema_to_grammar(json.dumps(schema | _SPACING)))
    except (RuntimeError, ValueError) as error:
        raise ModelError(f"the local model cannot follow this agent's schemas: {error}") from error


class Engine:
    """One loaded model, which works on one request at a time."""

    def __init__(self, server: Any, key: str) -> None:
        self.address: str = server.listening_address
        self._servers = [server]
        self._calls_tools: bool | None = None
        self._working = asyncio.Lock()
        endpoint = Endpoint(urlsplit(self.address), "", key)
        self._client = Server(endpoint, {}, queues=True, keeps_connections=False)

    @classmethod
    async def load(cls, path: Path, context: int) -> "Engine":
        key = secrets.token_urlsafe(32)
        return cls(await asyncio.to_thread(_serve, path, context, key), key)

    async def calls_tools(self) -> bool:
        """Whether the model's chat template shows it tools and its own calls."""
        if self._calls_tools is None:
            with _translated():
                stated = object_of(await self._client.ask("/props"))
            able = stated.get("chat_template_caps", {})
            self._calls_tools = bool(able.get("supports_tools") and able.get("supports_tool_calls"))
        return self._calls_tools

    async def chat(self, body: JsonObject, joiner: Joiner) -> JsonObject:
        async with self._working:
            with _translated():
                streamed = body | {"stream": True, "stream_options": {"include_usage": True}}
                await self._client.ask("/v1/chat/completions", streamed, joiner.add)
        return joiner.whole()

    async def close(self) -> None:
        await self._client.close()
        # A server stops when its last reference goes, which blocks until its batch ends.
        await asyncio.to_thread(self._servers.clear)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (NoReply, UnreadableReply) as error:
        raise ModelError(f"the local model did not answer: {error}") from None
    except ErrorReply as error:
        kind = ContextFull if "exceed_context_size_error" in error.body else ModelError
        raise kind(f"the local model failed: {one_line(message_in(error.body), 300)}") from None


def _serve(path: Path, context: int, key: str) -> Any:
    params = llama().CommonParams()
    params.model.path = str(path)
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [key]
    params.ui = False
    params.endpoint_slots = False
    params.verbosity = -1
    params.warmup = False
    params.n_ctx = context
    params.n_parallel = 1
    params.n_batch = params.n_ubatch = _BATCH
    params.cache_ram_mib = _PREFIX_CACHE_MIB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    try:
        return llama().Server(params)
    except RuntimeError as error:
        raise ModelError(
            f"llama.cpp cannot load {path}: it is damaged, too large for this machine's memory, "
            "or of a kind that this version of xllamacpp does not know"
        ) from error


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_THREADS)
