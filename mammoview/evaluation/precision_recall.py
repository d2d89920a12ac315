"""Precision and recall at rank k, the metrics that the papers report."""

from dataclasses import dataclass, replace

import numpy as np

from mammoview.errors import LibraryError
from mammoview.evaluation.bootstrap import bootstrap_score, compute_balanced_mean
from mammoview.evaluation.cross_validation import MAX_RANK, RetrievalRun
from mammoview.values import Array, Mask
from mammoview.values.search import Score, SelectionLabel


@dataclass(frozen=True, eq=False)
class RelevanceTable:
    """The relevance of each match, for the queries that have a class under one label."""

    classes: Array
    patients: Array
    relevant: Array
    """Shape (queries, MAX_RANK): whether each match is of the query's class."""
    match_counts: Array
    """The number of matches of each query."""
    relevant_counts: Array
    """For each query, the number of searched images that have a row of its class."""
    chance_levels: Array
    """For each query, the fraction of the searched rows that are of its class."""
    includes_query: bool = False

    def select_queries(self, query_mask: Mask) -> RelevanceTable:
        """Return the table of the queries where `query_mask` is true."""
        return replace(
            self,
            classes=self.classes[query_mask],
            patients=self.patients[query_mask],
            relevant=self.relevant[query_mask],
            match_counts=self.match_counts[query_mask],
            relevant_counts=self.relevant_counts[query_mask],
            chance_levels=self.chance_levels[query_mask],
        )

    def compute_precision(self, k: int) -> Score:
        """Return the class-balanced precision at rank `k`."""
        chances = self._to_chance_baseline().compute_precision_by_query()[:, k - 1]
        return bootstrap_score(
            self.compute_precision_by_query()[:, k - 1], self.patients, self.classes, chances
        )

    def compute_recall(self, k: int) -> Score:
        """Return the class-balanced recall at rank `k`."""
        chances = self._to_chance_baseline().compute_recall_by_query()[:, k - 1]
        return bootstrap_score(self.compute_recall_by_query()[:, k - 1], self.patients, self.classes, chances)

    def compute_chance_curves(self) -> tuple[Array, Array]:
        """Return `compute_curves` for a random ranking."""
        return self._to_chance_baseline().compute_curves()

    def _to_chance_baseline(self) -> RelevanceTable:
        """Return a copy in which each match has the expected relevance of a random match."""
        expected = self.chance_levels[:, None] * (np.arange(MAX_RANK) < self.match_counts[:, None])
        if self.includes_query:
            expected[:, 0] = 1
        return replace(self, relevant=expected)

    def compute_precision_by_query(self) -> Array:
        """Return the precision at each rank, shape (queries, MAX_RANK)."""
        return self.relevant.cumsum(axis=1) / np.clip(
            np.arange(1, MAX_RANK + 1), 1, np.maximum(self.match_counts, 1)[:, None]
        )

    def compute_recall_by_query(self) -> Array:
        """Return the recall at each rank, shape (queries, MAX_RANK)."""
        return self.relevant.cumsum(axis=1) / np.maximum(self.relevant_counts, 1)[:, None]

    def compute_curves(self) -> tuple[Array, Array]:
        """Return balanced precision and recall for k from 1 to the smallest match count."""
        end = max(int(self.match_counts.min()), 1)
        precision, recall = (
            self.compute_precision_by_query()[:, :end],
            self.compute_recall_by_query()[:, :end],
        )
        return compute_balanced_mean(precision, self.classes), compute_balanced_mean(recall, self.classes)


def build_relevance_table(
    retrieval_run: RetrievalRun, label: SelectionLabel, *, lesions_only: bool = False
) -> RelevanceTable:
    """Return the relevance of the matches of `retrieval_run` under `label`.

    With `lesions_only`, only lesions are queries, and the chance level is that of a random ranking of
    lesions. Raises `LibraryError` if the queries have fewer than two classes, or no matches.
    """
    classes, row_labels = retrieval_run.get_class_labels(label)
    baseline_mask = np.ones(len(row_labels), bool)
    if lesions_only:
        is_lesion_query, baseline_mask = (
            labels == "abnormal" for labels in retrieval_run.get_class_labels("abnormal")
        )
        classes[~is_lesion_query] = ""
    query_indices = np.flatnonzero(classes != "")
    if len(set(classes[query_indices])) < 2:
        raise LibraryError(f"Precision needs cases of two classes for the label {label!r}.")
    relevant = np.zeros((len(query_indices), MAX_RANK), bool)
    pool_statistics: dict[tuple[int, str], tuple[int, float]] = {}
    keys = list(
        zip(
            retrieval_run.library.folds.fold_indices[retrieval_run.queries.cases[query_indices]],
            classes[query_indices],
            strict=True,
        )
    )
    for row, query, (fold, name) in zip(relevant, query_indices, keys, strict=True):
        row[: len(retrieval_run.matches[query])] = row_labels[retrieval_run.matches[query]] == name
        if (fold, name) not in pool_statistics:
            same_class_mask = retrieval_run.searchable_masks[fold] & (row_labels == name)
            chance = same_class_mask.sum() / max(
                (retrieval_run.searchable_masks[fold] & baseline_mask).sum(), 1
            )
            pool_statistics[fold, name] = (
                len(np.unique(retrieval_run.searched_rows.cases[same_class_mask])),
                chance,
            )
    relevant_counts, chances = np.array([pool_statistics[key] for key in keys]).T
    match_counts = np.array([len(retrieval_run.matches[query]) for query in query_indices])
    if not match_counts.any():
        raise LibraryError("Precision needs cases of at least two patients.")
    includes_query = retrieval_run.protocol == "whole library"
    return RelevanceTable(
        classes[query_indices],
        retrieval_run.patients[query_indices],
        relevant,
        match_counts,
        relevant_counts,
        chances,
        includes_query,
    )
