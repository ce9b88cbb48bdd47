"""Rules for the source as a whole. The order of its packages is checked by `lint-imports`."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import remit


def test_no_module_imports_itself_through_others():
    """Imports inside functions count too. A failure names the cycle."""
    graph = grimp.build_graph("remit", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 100


def files_with(pattern):
    top = Path(remit.__file__).parent
    found = (file for file in top.rglob("*.py") if re.search(pattern, file.read_text(), re.M))
    return {str(file.relative_to(top)) for file in found}


def test_only_a_face_reads_the_settings():
    faces = ("cli/", "testing/", "serving/mcp.py", "runtime/lifecycle/api.py")
    readers = files_with(r"core\.settings import .*read_settings")
    assert readers and {file for file in readers if not file.startswith(faces)} == set()


def test_all_sql_is_in_the_journal():
    files = files_with(r"\b(SELECT .* FROM|INSERT INTO|DELETE FROM|UPDATE \w+ SET)\b")
    assert {file.partition("/")[0] for file in files} == {"journal"}


def test_each_class_name_means_one_thing():
    top, files = Path(remit.__file__).parent, defaultdict(list)
    for file in top.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ClassDef):
                files[node.name].append(str(file.relative_to(top)))
    assert files and {name: found for name, found in files.items() if len(found) > 1} == {}
