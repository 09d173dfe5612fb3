import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import networkx as nx
import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "protocols": set(),
    "environment": {"protocols"},
    "models": {"protocols"},
    "teams": {"protocols", "models"},
    "verifier": {"protocols", "environment"},
    "evaluation": {"protocols", "environment", "models", "teams", "verifier"},
    "serving": {"protocols", "environment", "models", "teams"},
    "cli": {"protocols", "environment", "models", "teams", "verifier", "evaluation", "serving"},
}
TEAM_LAYERS = [
    "spec",
    "context",
    "thinking",
    "writes",
    "orders",
    "delegation",
    "programs",
    "tools",
    "agents",
    "runtime",
]
MOST_MODULES = 16


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts)


def imports_in(source, module, modules):
    """The modules that a source imports anywhere: at the top, under TYPE_CHECKING or inside a function."""
    tree = ast.parse(source)
    tree.body = [node for node in tree.body if not is_for_a_released_method(node, module)]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            base = ["onbeat", *module.split(".")[: -node.level]] if node.level else []
            names = [".".join(filter(None, [*base, node.module, name.name])) for name in node.names]
        else:
            names = [name.name for name in node.names] if isinstance(node, ast.Import) else []
        for name in (name.removeprefix("onbeat.") for name in names if name.startswith("onbeat.")):
            holder = name.rpartition(".")[0]
            yield next(each for each in (name, f"{name}.__init__", holder, f"{holder}.__init__") if each in modules)


def is_for_a_released_method(node, module):
    """The methods of `Team` and `Results` need what is built on those classes."""
    if module == "evaluation.results.results":
        return isinstance(node, ast.ClassDef) or ast.unparse(node).startswith("from ..figures")
    return module == "teams.spec.team" and (isinstance(node, ast.If) or getattr(node, "name", "") == "Team")


def graph_of(sources):
    return nx.DiGraph((name, other) for name, source in sources.items() for other in imports_in(source, name, sources))


@pytest.fixture(scope="module")
def graph():
    paths = [path for package in MAY_IMPORT for path in (ROOT / package).rglob("*.py")]
    return graph_of({module_of(path): path.read_text(encoding="utf-8") for path in paths})


def cycles(graph):
    """The imports that are part of a circle between modules, or between the sub-packages of any folder."""
    found = set()
    for depth in range(1, max(name.count(".") for name in graph) + 2):
        part = {name: ".".join(name.split(".")[:depth]) for name in graph}
        parts = nx.DiGraph((part[one], part[other]) for one, other in graph.edges)
        for circle in nx.strongly_connected_components(parts):
            found |= {(a, b) for a, b in graph.edges if part[a] != part[b] and {part[a], part[b]} <= circle}
    return sorted(found)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_those_below_it(package, graph):
    found = [(one, other) for one, other in graph.edges if one.startswith(f"{package}.")]
    assert found
    assert [edge for edge in found if edge[1].split(".")[0] not in {package, *MAY_IMPORT[package]}] == []


def test_a_layer_of_teams_imports_only_earlier_ones(graph):
    assert {path.parent.name for path in ROOT.glob("teams/*/__init__.py")} == set(TEAM_LAYERS)
    layer = {name: TEAM_LAYERS.index(name.split(".")[1]) for name in graph if re.match(r"teams\.\w+\.", name)}
    assert [(a, b) for a, b in graph.edges if a in layer and layer.get(b, 0) > layer[a]] == []


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_no_imports_run_in_a_circle(package, graph):
    assert cycles(graph.subgraph(name for name in graph if name.startswith(f"{package}."))) == []


@pytest.mark.parametrize(
    "sources",
    [
        {"p.a": "from .b import B", "p.b": "if TYPE_CHECKING:\n    from .a import A"},
        {"p.a": "from . import b", "p.b": "def f():\n    import onbeat.p.a"},
        {"p.x.a": "from ..y.b import B", "p.y.b": "", "p.y.c": "from ..x.d import D", "p.x.d": ""},
        {"p.__init__": "from .a import A", "p.a": "from . import B"},
    ],
)
def test_a_circle_is_noticed(sources):
    assert len(cycles(graph_of(sources))) == 2


def test_a_folder_fits_one_look():
    paths = [path for package in MAY_IMPORT.keys() - {"cli"} for path in (ROOT / package).rglob("[!_]*.py")]
    sizes = Counter(path.parent for path in paths)
    assert {folder: size for folder, size in sizes.items() if size > MOST_MODULES} == {}


def test_importing_configures_nothing_and_loads_nothing_heavy():
    code = f"""
import logging, sys
import {", ".join(f"onbeat.{package}" for package in MAY_IMPORT)}
from onbeat.evaluation import evaluate
import structlog
assert not structlog.is_configured() and not logging.getLogger().handlers and not logging.getLogger("onbeat").handlers
heavy = {{"litellm", "scipy", "pandas", "plotly", "pyarrow", "ray", "mcp", "a2a", "huggingface_hub"}} & set(sys.modules)
assert not heavy, heavy
"""
    subprocess.run([sys.executable, "-c", code], check=True)
