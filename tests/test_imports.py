"""No module imports itself through others, if only for types or inside a function."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import latentscore

ROOT = Path(latentscore.__file__).parent
FILES = {
    ".".join(file.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in ROOT.rglob("*.py")
}


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in FILES else node.module


def test_there_is_no_import_circle():
    graph = {name: FILES.keys() & set(imported_by(file)) for name, file in FILES.items()}
    assert "latentscore.engine.backends.distributed" in graph["latentscore.engine.backends.reading"]
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)
