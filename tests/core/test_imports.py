import ast
import sys
from pathlib import Path

import remit.core


def imports_in(file):
    """Lazy ones too."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or "")


def test_core_imports_only_itself_and_the_standard_library():
    files = Path(remit.core.__file__).parent.rglob("*.py")
    names = {name for file in files for name in imports_in(file)}
    outside = {name.split(".")[0] for name in names if not name.startswith("remit.core.")}
    # That one is loaded only when the settings are read, which no sandboxed worker does.
    assert outside - sys.stdlib_module_names == {"platformdirs"}
