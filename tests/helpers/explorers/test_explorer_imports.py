"""Tests that the explorer modules are imported lazily."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from conftest import ROOT

import gdlab_helpers
from gdlab_helpers import explorers


def test_import_loads_only_requested_explorer_module():
    code = "import sys; from gdlab_helpers.explorers import explore_step_size; print(*sys.modules)"
    loaded_modules = subprocess.check_output(
        [sys.executable, "-c", code], cwd=ROOT, text=True
    ).split()
    modules = {getattr(explorers, name).__module__ for name in explorers.__all__}
    assert modules.intersection(loaded_modules) == {"gdlab_helpers.explorers.step_size"}


@pytest.mark.parametrize("name", explorers.__all__)
def test_package_getattr_delegates_to_explorers_module(name, monkeypatch):
    assert getattr(gdlab_helpers, name) is getattr(explorers, name)
    stub_module = SimpleNamespace(**{name: "stub"})
    monkeypatch.setitem(sys.modules, "gdlab_helpers.explorers", stub_module)
    assert getattr(gdlab_helpers, name) == "stub"


def test_import_of_unknown_explorer_raises_import_error():
    with pytest.raises(ImportError, match="explore_steps"):
        from gdlab_helpers.explorers import explore_steps  # noqa: F401
