"""Tie a revision number, which versions data in libraries, to the outputs of the code that computes it.

Each revision's outputs on seeded inputs are stored in tests/recorded/. A record is written once and never
replaced, so changed outputs pass only under a new revision number.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest

RECORD_DIRECTORY = Path(__file__).with_name("recorded")


def check_revision(constant, revision, outputs, *, rtol=1e-3, atol=1e-6):
    """Fail unless `outputs`, a mapping from names to numbers or arrays, are those recorded for `revision`.

    `constant` is the number's dotted name within the package, as in "selection.methods.REVISION".
    The tolerances must cover other processors and library versions; each may be a mapping by output.
    """
    path = RECORD_DIRECTORY / f"{constant}-{revision}.json"
    outputs = {name: np.asarray(values, float).ravel() for name, values in outputs.items()}
    if not path.exists():
        if not os.environ.get("MAMMOVIEW_RECORD"):
            pytest.fail(f"{constant} {revision} has no record. Run this test once with MAMMOVIEW_RECORD=1.")
        lines = (
            f"{json.dumps(name)}: [{', '.join(f'{value:.6g}' for value in values)}]"
            for name, values in outputs.items()
        )
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    recorded = json.loads(path.read_bytes())

    def matches_record(name):
        if name not in outputs or name not in recorded or len(outputs[name]) != len(recorded[name]):
            return False
        relative, absolute = (
            tolerance[name] if isinstance(tolerance, dict) else tolerance for tolerance in (rtol, atol)
        )
        return np.allclose(outputs[name], recorded[name], relative, absolute)

    if changed_names := [name for name in recorded | outputs if not matches_record(name)]:
        pytest.fail(
            f"These outputs differ from those of revision {revision}: {', '.join(changed_names)}. If that is "
            f"meant, raise mammoview.{constant}, so that libraries compute them again, and run this test "
            "once with MAMMOVIEW_RECORD=1."
        )
