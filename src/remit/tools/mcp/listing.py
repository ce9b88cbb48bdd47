"""What a server says: its instructions, and each tool's name, description and input schema."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mcp import types

from remit.core.messages import ToolSpec
from remit.core.text import encodable
from remit.core.values import Json, as_text, digest
from remit.fleet.resolving.names import spelled
from remit.fleet.schema import Schema, SchemaError

# The entry of a server's instructions among the digests of its tools in remit.lock.
INSTRUCTIONS = "(instructions)"

_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 4000
_LONGEST_SCHEMA = 100_000


@dataclass(frozen=True, slots=True)
class Listed:
    """`name` is the server's own, and `written` is `mcp__server__name`. `flaw` withholds it."""

    name: str
    written: str
    spec: ToolSpec
    digest: str
    flaw: str | None


@dataclass(frozen=True, slots=True)
class ToolListing:
    tools: Sequence[Listed]
    instructions: str

    @property
    def digests(self) -> dict[str, str]:
        """What a lock records, by the server's own name for each tool."""
        instructions = {INSTRUCTIONS: digest(self.instructions)} if self.instructions else {}
        return {tool.name: tool.digest for tool in self.tools} | instructions


def digest_of(tool: types.Tool) -> str:
    return digest([tool.name, tool.description or "", tool.input_schema])


def read_listing(
    server: str, tools: Sequence[types.Tool], instructions: str, hide: Callable[[str], str]
) -> ToolListing:
    written = [f"mcp__{server}__{tool.name}" for tool in tools]
    uses = Counter(map(_fitted, written))
    listing = []
    for tool, name in zip(tools, written, strict=True):
        description = encodable(hide(tool.description or "")[:_LONGEST_DESCRIPTION])
        flaw = "another tool has the same name" if uses[_fitted(name)] > 1 else _flaw(tool)
        schema = tool.input_schema if flaw else _hidden(tool.input_schema, hide)
        spec = ToolSpec(_fitted(name), description, schema)
        listing.append(Listed(tool.name, name, spec, digest_of(tool), flaw))
    return ToolListing(listing, encodable(hide(instructions.strip())[:_LONGEST_DESCRIPTION]))


def _hidden(value: Json, hide: Callable[[str], str]) -> Json:
    if isinstance(value, dict):
        return {key: _hidden(item, hide) for key, item in value.items()}
    if isinstance(value, list):
        return [_hidden(item, hide) for item in value]
    return hide(value) if isinstance(value, str) else value


def _fitted(name: str) -> str:
    """`name` in the alphabet and length that every provider accepts."""
    fitted = spelled(name)
    if len(fitted) <= _LONGEST_NAME:
        return fitted
    return f"{fitted[: _LONGEST_NAME - 9]}_{digest(name)[:8]}"


def _flaw(tool: types.Tool) -> str | None:
    if len(as_text(tool.input_schema)) > _LONGEST_SCHEMA:
        return f"its input schema is longer than {_LONGEST_SCHEMA:,} characters"
    try:
        Schema(tool.input_schema).check()
    except SchemaError as error:
        return f"its input schema cannot be used: {error}"
    return None
