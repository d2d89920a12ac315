"""Graph analysis: features with a direct or an indirect effect on the label."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.special import betainc
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin

from mammoview.selection.logistic import compute_multivariate_p_values, compute_univariate_p_values
from mammoview.selection.methods import Effect
from mammoview.selection.sample import draw_sample, get_group_columns, get_support_mask, store_selection
from mammoview.values import Array, Mask, ProgressCallback, ignore_progress
from mammoview.values.progress import scale_progress

MAX_ROWS = 1500
MAX_GROUP_SIZE = 8
"""A multiple regression on more related features than this has no significant slope left."""
_BATCH_SIZE = 64
_GROUPING_PROGRESS_FRACTION = 0.2


def group_by_correlation(
    features: Array, threshold: float, progress: ProgressCallback = ignore_progress
) -> list[Array]:
    """Partition standardized (feature, row) values into groups of feature indices.

    Each ungrouped feature in turn is grouped with its most correlated ungrouped features that have |r| >=
    `threshold`.
    """
    is_ungrouped = np.ones(len(features), bool)
    groups = []
    for start in range(0, len(features), _BATCH_SIZE):
        progress("Grouping correlated features", start, len(features))
        correlations = np.abs(features[start : start + _BATCH_SIZE] @ features.T) / features.shape[1]
        for leader, strength in enumerate(correlations, start):
            if is_ungrouped[leader]:
                strength[leader] = np.inf
                correlated = np.flatnonzero(is_ungrouped & (strength >= threshold))
                groups.append(
                    np.sort(correlated[np.argsort(-strength[correlated], kind="stable")[:MAX_GROUP_SIZE]])
                )
                is_ungrouped[groups[-1]] = False
    return groups


def classify_group_effects(simple: Array, multiple: Array, related: Array, level: float) -> Iterator[Effect]:
    """Yield one group's effects from its logistic (`simple`, `multiple`) and pairwise linear p-values.

    An effect is direct if the feature is significant alone. It is indirect if the feature is significant only
    in the multiple regression and is related to a direct feature; `via` is the most closely related.
    """
    direct = np.flatnonzero(simple < level)
    for column in range(len(simple)):
        if column in direct:
            yield Effect(column, None, float(simple[column]))
        elif len(direct) and multiple[column] < level:
            via = int(direct[np.argmin(related[column, direct])])
            if related[column, via] < level:
                yield Effect(column, via, float(multiple[column]))


def compute_pairwise_p_values(features: Array) -> Array:
    """Return (feature, feature) two-sided slope p-values of standardized (feature, row) values."""
    row_count = features.shape[1]
    return betainc(
        (row_count - 2) / 2, 0.5, np.clip(1 - (features @ features.T / row_count) ** 2, 0, 1, dtype=float)
    )


def _find_effects(
    features: Array,
    outcome: Mask,
    groups: list[Array],
    level: float,
    test_count: int,
    progress: ProgressCallback,
) -> Iterator[Effect]:
    """Yield the effects on a one-vs-rest `outcome`, with p-values Bonferroni-corrected for `test_count`."""
    task, simple = "Fitting logistic regressions", np.empty(len(features))
    for start in range(0, len(features), _BATCH_SIZE):
        progress(task, start, len(features) + len(groups))
        simple[start : start + _BATCH_SIZE] = test_count * compute_univariate_p_values(
            features[start : start + _BATCH_SIZE], outcome
        )
    for done, group in enumerate(groups, len(features)):
        direct = simple[group] < level
        if direct.all():
            yield from (Effect(int(column), None, float(simple[column])) for column in group)
        elif direct.any():
            progress(task, done, len(features) + len(groups))
            multiple = test_count * compute_multivariate_p_values(features[group], outcome)
            yield from _reindex_effects(
                classify_group_effects(
                    simple[group], multiple, compute_pairwise_p_values(features[group]), level
                ),
                group,
            )


def _reindex_effects(effects: Iterable[Effect], column_indices: Array) -> Iterator[Effect]:
    for effect in effects:
        via = None if effect.via is None else int(column_indices[effect.via])
        yield Effect(int(column_indices[effect.column]), via, effect.p_value)


class GraphAnalysis(SelectorMixin, BaseEstimator):
    """Select direct and then indirect effects, most significant first. `effects_` is their graph.

    `groups` gives each column's group index; by default groups are formed by correlation. With more than two
    classes, each is regressed against the rest, with a Bonferroni correction.
    """

    def __init__(
        self,
        *,
        level: float = 0.05,
        correlation: float = 0.7,
        groups: Sequence[int] | None = None,
        seed: int = 0,
    ) -> None:
        self.level = level
        self.correlation = correlation
        self.groups = groups
        self.seed = seed

    def fit(
        self,
        X: Array,
        y: Array,
        *,
        patients: Array | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Self:
        sample = draw_sample(self, X, y, patients, max_rows=MAX_ROWS, seed=self.seed)
        features = np.ascontiguousarray(sample.values.T)
        if self.groups is None:
            groups = group_by_correlation(
                features, self.correlation, scale_progress(progress, 0, _GROUPING_PROGRESS_FRACTION)
            )
        else:
            groups = get_group_columns(self.groups, sample, self.n_features_in_)
        contrasts = sample.get_one_vs_rest_masks()
        effects: list[Effect] = []
        progress_bounds = np.linspace(_GROUPING_PROGRESS_FRACTION, 1, len(contrasts) + 1).tolist()
        for outcome, (start, end) in zip(contrasts, pairwise(progress_bounds), strict=True):
            effects += _find_effects(
                features, outcome, groups, self.level, len(contrasts), scale_progress(progress, start, end)
            )
        strongest: dict[int, Effect] = {}
        for effect in sorted(effects, key=lambda effect: (effect.via is not None, effect.p_value)):
            strongest.setdefault(effect.column, effect)
        error_hint = "No feature has a significant effect on the label: raise the significance level."
        store_selection(self, sample, list(strongest), error_hint=error_hint)
        self.effects_ = tuple(_reindex_effects(strongest.values(), sample.columns))
        return self

    _get_support_mask = get_support_mask
