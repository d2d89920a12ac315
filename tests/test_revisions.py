"""Tests of `check_revision`, which ties revision numbers to recorded outputs."""

import pytest

from tests import revisions
from tests.revisions import check_revision


@pytest.fixture(autouse=True)
def first_revision(tmp_path, monkeypatch):
    monkeypatch.setattr(revisions, "RECORD_DIRECTORY", tmp_path)
    monkeypatch.setenv("MAMMOVIEW_RECORD", "1")
    check_revision("some.REVISION", 1, {"a": [1, 2]})


@pytest.mark.parametrize("outputs", [{"a": [1, 2.1]}, {"a": [1]}, {"a": [1, 2], "b": 0}, {}])
def test_changed_outputs_require_new_revision(outputs):
    with pytest.raises(pytest.fail.Exception, match=r"raise mammoview\.some\.REVISION"):
        check_revision("some.REVISION", 1, outputs)
    check_revision("some.REVISION", 2, outputs)


def test_tolerates_rounding_and_requires_record_for_new_revision(monkeypatch):
    monkeypatch.delenv("MAMMOVIEW_RECORD")
    check_revision("some.REVISION", 1, {"a": [1, 2.0001]})
    with pytest.raises(pytest.fail.Exception, match="no record"):
        check_revision("some.REVISION", 2, {"a": [1, 2]})
