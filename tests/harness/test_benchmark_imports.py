"""The benchmarks reach into the server, and nothing else in the suite runs most of them."""

import importlib
import pkgutil

import pytest

import benchmarks

MODULES = [module.name for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]
# These are installed only in the benchmarks' own environments.
ELSEWHERE = {"chromadb", "crewai", "lancedb", "langgraph", "matplotlib", "strands"}


@pytest.mark.parametrize("name", MODULES)
def test_a_benchmark_module_imports(name):
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name.partition(".")[0] not in ELSEWHERE:
            raise
        pytest.skip(f"needs {error.name}")
    assert module.__name__ == name
