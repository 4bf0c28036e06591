"""Imports point down the layers, without cycles, and each heavy library stays in its layer."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

import pytest

PACKAGE = Path(__file__).parents[2] / "python" / "stbridge"
LAYERS = [
    "__init__",
    "__main__",
    "cli",
    "r_adapter",
    "report",
    "pl",
    "api",
    "io",
    "analyses",
    "nn",
    "r_runtime",
    "stats",
    "core",
    "_version",
]
# What each package or module of `analyses` may import from the others.
FEATURE_DEPENDENCIES = {
    "cell_types": {"enrichment"},
    "conditions": {"aggregation", "neighborhoods"},
    "domains": {"graph_models", "markers"},
    "enrichment": {"svgs"},
    "graph_models": {"base_model"},
    "patterns": {"svgs"},
    "regions": {"domains"},
    "scviva": {"base_model", "markers"},
    "svgs": {"visgp"},
    "sweeps": {"domains", "metrics"},
    "visgp": {"base_model"},
}
TORCH_LIBRARIES = ["torch", "torch_geometric", "gpytorch", "safetensors"]
TORCH_PACKAGES = ("nn", "analyses.graph_models", "analyses.scviva", "analyses.visgp")
ALLOWED_IMPORTERS = {
    **dict.fromkeys(TORCH_LIBRARIES, TORCH_PACKAGES),
    **dict.fromkeys(["rpy2", "anndata2ri"], ("r_runtime",)),
    **dict.fromkeys(["dask", "distributed"], ("core",)),
}


class Import(NamedTuple):
    source: str
    """The importing module, without the prefix `stbridge.`."""
    target: str
    """The full name of what is imported."""
    is_runtime: bool


def list_imports(node, package, is_runtime=True):
    """The targets of all imports below `node`, including those inside functions."""
    if isinstance(node, ast.Import):
        return [(alias.name, is_runtime) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), package)
        return [(f"{module}.{alias.name}", is_runtime) for alias in node.names]
    is_runtime &= not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING")
    children = ast.iter_child_nodes(node)
    return [item for child in children for item in list_imports(child, package, is_runtime)]


@pytest.fixture(scope="module")
def modules():
    paths = sorted(PACKAGE.rglob("*.py"))
    return {".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in paths}


@pytest.fixture(scope="module")
def imports(modules):
    return [
        Import(name, *item)
        for name, path in modules.items()
        for item in list_imports(
            ast.parse(path.read_bytes()), f"stbridge.{name}".rpartition(".")[0]
        )
    ]


@pytest.fixture(scope="module")
def internal_imports(modules, imports):
    """Imports within stbridge, with the imported module as the target."""

    def find_module(name):
        parent = name.rpartition(".")[0]
        candidates = (name, f"{name}.__init__", parent, f"{parent}.__init__")
        return next(candidate for candidate in candidates if candidate in modules)

    return [
        item._replace(target=find_module(item.target.removeprefix("stbridge.")))
        for item in imports
        if item.target.startswith("stbridge.")
    ]


def test_every_module_is_in_a_layer(modules):
    assert {name.split(".")[0] for name in modules} == set(LAYERS)


def test_imports_point_down_the_layers(internal_imports):
    assert len(internal_imports) > 500
    for item in internal_imports:
        source_layer, target_layer = (LAYERS.index(name.split(".")[0]) for name in item[:2])
        assert source_layer <= target_layer, item


def test_features_import_only_their_declared_dependencies(internal_imports):
    dependencies = {}
    for item in internal_imports:
        source, target = (name.split(".") for name in item[:2])
        if source[0] == target[0] == "analyses" and source[1] != target[1]:
            dependencies.setdefault(source[1], set()).add(target[1])
    assert dependencies == FEATURE_DEPENDENCIES
    TopologicalSorter(FEATURE_DEPENDENCIES).prepare()


def test_there_is_no_import_cycle_between_files(internal_imports):
    graph = TopologicalSorter()
    for item in internal_imports:
        if item.is_runtime:
            graph.add(item.source, item.target)
    graph.prepare()


def test_heavy_libraries_are_imported_only_by_their_packages(imports):
    for item in imports:
        assert item.source.startswith(ALLOWED_IMPORTERS.get(item.target.split(".")[0], "")), item


def test_every_module_that_imports_torch_also_imports_nn(imports, internal_imports):
    """`nn` binds torch to its own BLAS and installs its fork handler."""
    torch_modules = {
        item.source for item in imports if item.target.startswith("torch") and item.is_runtime
    }
    graph = {}
    for item in internal_imports:
        if item.is_runtime:
            graph.setdefault(item.source, set()).add(item.target)

    def imports_nn(name):
        neighbors = graph.get(name, set()) & torch_modules
        direct = any(module.startswith("nn.") for module in (name, *graph.get(name, ())))
        return direct or any(map(imports_nn, neighbors))

    assert [name for name in sorted(torch_modules) if not imports_nn(name)] == []


def test_no_module_imports_a_private_name_of_another(modules, imports):
    for item in imports:
        name = item.target.rpartition(".")[2]
        if item.target.startswith("stbridge.") and name.startswith("_"):
            assert name.endswith("__") or item.target.removeprefix("stbridge.") in modules, item
