"""The selection methods by name, with their parameters. scikit-learn loads only when one is run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from mammoview.errors import SelectionError
from mammoview.values import Array, ProgressCallback, ignore_progress
from mammoview.values.progress import scale_progress

SELECTION_REVISION = 1
"""Increment when a method's output changes, so libraries select again. A test enforces this."""


@dataclass(frozen=True)
class MethodParameter:
    """A numeric parameter of a selection method, with its default and inclusive range."""

    name: str
    title: str
    default: float
    minimum: float
    maximum: float
    is_integer: bool = False

    def validate_value(self, value: float) -> float:
        """Return `value` as an int or float. Raises SelectionError if it is out of range or not whole."""
        if not self.minimum <= value <= self.maximum or (self.is_integer and value != int(value)):
            kind = "a whole number" if self.is_integer else "a number"
            raise SelectionError(
                f"{self.title} ({self.name}) must be {kind} from {self.minimum:g} to {self.maximum:g}, "
                f"not {value:g}."
            )
        return int(value) if self.is_integer else float(value)


@dataclass(frozen=True)
class SelectionMethod:
    """The name, description and parameters of a selection method."""

    name: str
    title: str
    description: str
    parameters: tuple[MethodParameter, ...] = ()
    estimator_path: str = ""
    """The scikit-learn selector's module in this package, and its class."""

    def resolve_parameters(self, overrides: Mapping[str, float]) -> dict[str, float]:
        """Return the defaults updated with the validated `overrides`. Raises SelectionError."""
        parameter_names = [parameter.name for parameter in self.parameters]
        for name in overrides:
            if name not in parameter_names:
                hint = f"It has {', '.join(parameter_names)}." if parameter_names else "It has none."
                raise SelectionError(f"The method {self.name} has no parameter {name!r}. {hint}")
        return {p.name: p.validate_value(overrides.get(p.name, p.default)) for p in self.parameters}


@dataclass(frozen=True)
class Effect:
    """An edge of the effect graph, from `column` to the label (`via` is None) or to the direct effect
    `via`.
    """

    column: int
    via: int | None
    p_value: float


@dataclass(frozen=True)
class Selection:
    """The result of `select`."""

    columns: Array
    """The selected column indices, best first if the method ranks them."""
    effects: tuple[Effect, ...] = ()
    note: str = ""
    """Describes any sampling, screening or exclusion."""


_COUNT_PARAMETER = MethodParameter("count", "Features to keep", 35, 1, 500, is_integer=True)
_NEIGHBORS_PARAMETER = MethodParameter("neighbours", "Matches scored", 15, 1, 50, is_integer=True)
_SEED_PARAMETER = MethodParameter("seed", "Random seed", 0, 0, 9999, is_integer=True)
MAX_SEARCH_FEATURES = 128
"""The feature limit of the stepwise searches. Wider sets are screened by mRMR first."""
_STEP_COUNT_PARAMETER = MethodParameter(
    "count", _COUNT_PARAMETER.title, _COUNT_PARAMETER.default, 1, MAX_SEARCH_FEATURES, is_integer=True
)

SELECTION_METHODS: Mapping[str, SelectionMethod] = {
    method.name: method
    for method in (
        SelectionMethod("none", "None", "Keeps every feature."),
        SelectionMethod(
            "mrmr",
            "mRMR",
            "Keeps features with high relevance to the label and low mutual redundancy.",
            (_COUNT_PARAMETER,),
            "mrmr.Mrmr",
        ),
        SelectionMethod(
            "neighbourhood",
            "Neighbourhood search",
            "Adds, drops and swaps features while the matches improve, with restarts at a local optimum.",
            (
                MethodParameter("trials", "Subsets to try", 4000, 100, 50_000, is_integer=True),
                _NEIGHBORS_PARAMETER,
                _SEED_PARAMETER,
            ),
            "neighbourhood.NeighbourhoodSearch",
        ),
        SelectionMethod(
            "genetic",
            "Genetic algorithm",
            "Evolves sets of features, favouring those that find the best matches.",
            (
                MethodParameter("population", "Population", 20, 2, 100, is_integer=True),
                MethodParameter("generations", "Generations", 100, 1, 1000, is_integer=True),
                MethodParameter("crossover", "Crossover probability", 0.7, 0, 1),
                MethodParameter("mutation", "Mutation probability", 0.001, 0, 0.5),
                _NEIGHBORS_PARAMETER,
                _SEED_PARAMETER,
            ),
            "genetic.GeneticSearch",
        ),
        SelectionMethod(
            "t-test",
            "t-test",
            "Keeps features whose mean differs between the classes.",
            (MethodParameter("level", "Significance level", 0.1, 0.0001, 0.5),),
            "t_test.TTest",
        ),
        SelectionMethod(
            "starminer",
            "StARMiner",
            "Keeps features on which some class is both compact and apart from the rest.",
            (
                MethodParameter("difference", "Minimum difference of means", 0.2, 0, 5),
                MethodParameter("deviation", "Maximum deviation in a class", 1.0, 0.05, 5),
                MethodParameter("confidence", "Confidence", 0.95, 0.5, 0.9999),
            ),
            "starminer.StarMiner",
        ),
        SelectionMethod(
            "fd-ase",
            "FD-ASE",
            "Keeps features that add to the data's fractal dimension, without looking at the label.",
            (MethodParameter("gain", "Minimum dimension gain", 0.3, 0.01, 1),),
            "fd_ase.FdAse",
        ),
        SelectionMethod(
            "sfs",
            "Forward selection",
            "Starts with nothing and adds, one at a time, the feature that most improves the matches.",
            (_STEP_COUNT_PARAMETER, _NEIGHBORS_PARAMETER),
            "sfs.ForwardSelection",
        ),
        SelectionMethod(
            "sbs",
            "Backward selection",
            "Starts with everything and drops, one at a time, the feature that contributes least.",
            (_STEP_COUNT_PARAMETER, _NEIGHBORS_PARAMETER),
            "sbs.BackwardSelection",
        ),
        SelectionMethod(
            "graph",
            "Graph analysis",
            "Keeps features that predict the label directly, or together with a related feature that does.",
            (
                MethodParameter("level", "Significance level", 0.05, 0.0001, 0.5),
                MethodParameter("correlation", "Correlation within a group", 0.7, 0.1, 0.99),
            ),
            "graph.GraphAnalysis",
        ),
    )
}


def get_selection_method(name: str) -> SelectionMethod:
    """Return the method called `name`. Raises SelectionError if there is none."""
    if name not in SELECTION_METHODS:
        raise SelectionError(
            f"There is no selection method {name!r}. Choose from {', '.join(SELECTION_METHODS)}."
        )
    return SELECTION_METHODS[name]


def select(
    name: str,
    values: Array,
    labels: Array | Sequence[object],
    patients: Array | Sequence[object],
    *,
    parameters: Mapping[str, float] | None = None,
    groups: Array | Sequence[int] | None = None,
    paper_groups: Array | Sequence[int] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Selection:
    """Run a method on (row, feature) values, with a label and a patient for each row.

    `groups` gives each column's gene index, for the genetic algorithm. `paper_groups` replaces the groups
    that graph analysis would form by correlation. `progress` runs once from 0 to `FRACTIONAL_TOTAL`.
    Raises SelectionError if the method cannot run on this table or keeps nothing.
    """
    method = get_selection_method(name)
    settings: dict[str, object] = {**method.resolve_parameters(parameters or {})}
    if not method.estimator_path:
        return Selection(np.arange(values.shape[1]))
    if name in ("genetic", "graph"):
        settings["groups"] = groups if name == "genetic" else paper_groups
    module, _, estimator = method.estimator_path.partition(".")
    selector = getattr(import_module(f"{__package__}.{module}"), estimator)(**settings)
    selector.fit(values, labels, patients=patients, progress=scale_progress(progress))
    return Selection(selector.columns_, getattr(selector, "effects_", ()), selector.note_)
