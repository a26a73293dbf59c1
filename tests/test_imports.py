"""The layers are in pyproject.toml, for import-linter. It has no contract for single files."""

from graphlib import TopologicalSorter

import pytest


def test_no_files_import_each_other_in_a_circle():
    grimp = pytest.importorskip("grimp")  # It comes with import-linter.
    graph = grimp.build_graph("mdpdsl", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # A `CycleError` names the circle.
    assert order.index("mdpdsl.jit.marks") < order.index("mdpdsl.jit.kernel")
