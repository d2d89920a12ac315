"""A feature set's values must not change without a new revision, because libraries cache them."""

import pytest

from mammoview.features.feature_sets import FEATURE_SET_REVISIONS, FEATURE_SETS
from tests.features.regions import generate_irregular_region
from tests.revisions import check_revision


@pytest.mark.parametrize("name", FEATURE_SETS)
def test_values_match_recorded_revision(name):
    feature_set, outputs = FEATURE_SETS[name], {}
    for size in ((60, 45), (420, 300)):
        values = feature_set.compute(*generate_irregular_region(*size))
        for family, value in zip(feature_set.families, values, strict=True):
            outputs.setdefault(f"{family}, {size[0]} rows", []).append(value)
    # Rounding moves a few of a filter's responses into the next level or bin.
    binned = {output: output.startswith(("gabor", "cdf")) for output in outputs}
    check_revision(
        f"features.feature_sets.FEATURE_SET_REVISIONS.{name}",
        FEATURE_SET_REVISIONS[name],
        outputs,
        rtol={output: 1e-2 if is_binned else 1e-3 for output, is_binned in binned.items()},
        atol={output: 3e-3 if is_binned else 1e-4 for output, is_binned in binned.items()},
    )
