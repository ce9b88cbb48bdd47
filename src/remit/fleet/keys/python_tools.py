"""`@tool` declarations, read from the syntax tree. The code is never imported here."""

import ast
import os
import threading
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from remit.core.errors import Position, RemitError
from remit.core.values import Json
from remit.fleet.findings import Findings, Invalid, did_you_mean, position
from remit.fleet.keys.declaration import DECLARATION_KEYS, check_targets, declare
from remit.fleet.keys.tool_code import read_tool_code
from remit.fleet.resolving.names import TOOL_NAME, is_reserved
from remit.fleet.sources import note_source
from remit.fleet.syntax.files import list_files, read_bytes
from remit.fleet.values import PythonTool

_KEYWORDS = (*DECLARATION_KEYS, "sandboxed")
_Function = ast.FunctionDef | ast.AsyncFunctionDef
# Neither catch_warnings nor Python 3.11's ast.parse is safe in two threads at once.
_PARSING = threading.Lock()


class ToolFolders:
    """Reads each `tools/` folder once. `links` are the links that lead to tool code."""

    def __init__(self, findings: Findings) -> None:
        self.links: list[Path] = []
        self._findings = findings
        self._read: dict[Path, list[PythonTool]] = {}

    def visible(self, folders: Iterable[Path]) -> dict[str, PythonTool]:
        tools: dict[str, PythonTool] = {}
        for folder in folders:
            if folder not in self._read:
                note_source(folder)
                self._read[folder] = self._tools_in(folder) if os.path.isdir(folder) else []
            for tool in self._read[folder]:
                if (first := tools.setdefault(tool.name, tool)) is not tool:
                    message = f"the tool '{tool.name}' is also defined at {first.at}"
                    self._findings.error("duplicate-tool", tool.at, message, "rename one of them")
        return tools

    def _tools_in(self, folder: Path) -> list[PythonTool]:
        top = list_files(folder, ".py", lambda path: False, self._findings)
        self.links += top.links
        # A project's tools/ folder may hold unrelated scripts, so only files that mention Remit are
        # parsed.
        sources = {file: code for file in top.files if b"remit" in (code := _peek(file))}
        trees = {}
        for file, code in sources.items():
            with self._findings.guard():
                trees[file] = _parse(file, code)
        marked = [(file, *found) for file, tree in trees.items() for found in _marked(tree)]
        code_digest = self._digest(folder) if marked else ""
        tools = []
        for file, function, decorator, top_level in marked:
            with self._findings.guard():
                tools.append(_tool(file, function, decorator, top_level, code_digest))
        return tools

    def _digest(self, folder: Path) -> str:
        code = read_tool_code(folder, self._findings)
        self.links += code.links
        return code.digest


def _peek(file: Path) -> bytes:
    """The file's bytes, or none if it cannot be read. `read_tool_code` reports that error."""
    try:
        return read_bytes(file)
    except Invalid:
        return b""


def _parse(file: Path, code: bytes) -> ast.Module:
    try:
        with _PARSING, warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        at = position(file, getattr(error, "lineno", None) or 1)
        problem = getattr(error, "msg", None) or "it is too complex to parse"
        raise Invalid("bad-python", at, f"this is not valid Python: {problem}") from None


def _marked(tree: ast.Module) -> Iterator[tuple[_Function, ast.expr, bool]]:
    """Each function under Remit's decorator, with that decorator and whether it is top-level."""
    nodes = list(ast.walk(tree))
    spellings = {spelling for node in nodes for spelling in _spellings(node)}
    top_level = set(tree.body)
    for node in nodes:
        if isinstance(node, _Function):
            for decorator in node.decorator_list:
                called = decorator.func if isinstance(decorator, ast.Call) else decorator
                if _dotted(called) in spellings:
                    yield node, decorator, node in top_level


def _spellings(node: ast.AST) -> list[str]:
    if isinstance(node, ast.ImportFrom) and node.module == "remit" and not node.level:
        return [alias.asname or "tool" for alias in node.names if alias.name in ("tool", "*")]
    if isinstance(node, ast.Import):
        return [f"{a.asname or a.name}.tool" for a in node.names if a.name == "remit"]
    return []


def _dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
        return f"{node.value.id}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _tool(
    file: Path, function: _Function, decorator: ast.expr, top_level: bool, code_digest: str
) -> PythonTool:
    name, at = function.name, position(file, decorator.lineno)
    if not top_level:
        raise Invalid("bad-tool", at, f"the tool '{name}' is not at the top level of its file")
    if is_reserved(name) or not TOOL_NAME.fullmatch(name):
        fix = "use at most 64 ASCII characters, and neither a built-in's name nor mcp__"
        raise Invalid("bad-tool", at, f"'{name}' cannot name a tool", fix)
    given = _arguments(name, decorator, at)
    sandboxed = given.pop("sandboxed", False)
    if not isinstance(sandboxed, bool):
        raise Invalid("bad-tool", at, f"{name}: sandboxed must be True or False")
    try:
        declaration = declare(**given)
        check_targets(
            declaration, [a.arg for a in (*function.args.args, *function.args.kwonlyargs)]
        )
        return PythonTool(name, file, at, declaration, sandboxed, code_digest)
    except RemitError as error:
        raise Invalid("bad-tool", at, f"{name}: {error}") from None


def _arguments(name: str, decorator: ast.expr, at: Position) -> dict[str, Json]:
    given = {}
    for keyword in decorator.keywords if isinstance(decorator, ast.Call) else []:
        if keyword.arg is None or keyword.arg not in _KEYWORDS:
            word = keyword.arg or "**"
            fix = did_you_mean(word, _KEYWORDS) or f"it takes {', '.join(_KEYWORDS)}"
            raise Invalid("bad-tool", at, f"{name}: @tool takes no '{word}'", fix)
        try:
            given[keyword.arg] = ast.literal_eval(keyword.value)
        except (ValueError, TypeError, RecursionError):
            message = f"{name}: {keyword.arg} is read without running the file"
            raise Invalid("bad-tool", at, message, "write its value out as a literal") from None
    if "effects" not in given or getattr(decorator, "args", None):
        message = f"{name} must declare its effects by keyword"
        raise Invalid("bad-tool", at, message, 'write, for example, @tool(effects=["read"])')
    return given
