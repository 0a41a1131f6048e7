from graphlib import TopologicalSorter

import grimp

PACKAGES = [
    f"groundplan{suffix}" for suffix in ("", "_gateway", "_services", "_training", "_benchmarks", "_cli")
]


def test_no_modules_import_each_other():
    """Imports inside functions count too. Those under `TYPE_CHECKING` never execute, and do not."""
    graph = grimp.build_graph(*PACKAGES, exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "groundplan.errors" in imports["groundplan.service"]
    TopologicalSorter(imports).prepare()  # CycleError lists the modules of a cycle.
