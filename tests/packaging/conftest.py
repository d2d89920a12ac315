"""Fixtures for the tests of the installer build scripts."""

import importlib
from pathlib import Path

import pytest


@pytest.fixture
def import_script(monkeypatch):
    """Return a function that imports a module of packaging/, which is not a package."""
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "packaging")
    return importlib.import_module
