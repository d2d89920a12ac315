"""A method's output must not change without a new revision, because libraries cache it."""

from mammoview.selection.methods import SELECTION_METHODS, SELECTION_REVISION, select
from tests.revisions import check_revision
from tests.selection.tables import generate_planted_table


def test_selections_match_recorded_revision():
    outputs = {}
    for name, method in SELECTION_METHODS.items():
        defaults = method.resolve_parameters({})
        fast_parameters = {"count": 6, "trials": 300, "generations": 10}
        parameters = {key: fast_parameters[key] for key in fast_parameters.keys() & defaults.keys()}
        outputs[f"{name} defaults"] = list(defaults.values())
        for classes in (2, 4):
            selection = select(name, *generate_planted_table(80, classes=classes), parameters=parameters)
            outputs[f"{name}, {classes} classes"] = selection.columns
    check_revision("selection.methods.SELECTION_REVISION", SELECTION_REVISION, outputs)
