import ast
import graphlib
from collections import defaultdict
from pathlib import Path

import skpathica

ROOT = Path(skpathica.__file__).parent


def test_no_two_packages_import_each_other():
    imports = defaultdict(set)
    for path in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py", ROOT / "__main__.py"}:
        parts = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                imports[parts[0]].add(node.module.split(".")[0])
    order = list(graphlib.TopologicalSorter(imports).static_order())  # raises on a cycle
    assert order.index("_training") < order.index("_nonlinear") < order.index("_estimators")
