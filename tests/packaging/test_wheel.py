"""Test the wheel's package list."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_every_package_is_listed_for_the_wheel():
    """An editable install finds the unlisted ones too, so no other test would miss them."""
    listed_packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    source_packages = {
        ".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "mammoview").rglob("*.py")
    }
    assert set(listed_packages) == source_packages | {"mammoview.resources"}
