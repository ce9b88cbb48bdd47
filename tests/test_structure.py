"""Rules for the source as a whole. The order of its packages is checked by `lint-imports`."""

import ast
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


def test_each_class_name_means_one_thing():
    top, files = Path(remit.__file__).parent, defaultdict(list)
    for file in top.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ClassDef):
                files[node.name].append(str(file.relative_to(top)))
    assert files and {name: found for name, found in files.items() if len(found) > 1} == {}
