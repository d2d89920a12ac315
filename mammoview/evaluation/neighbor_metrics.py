"""Metrics of each query's five nearest matches: agreement of BI-RADS terms, and hubness."""

import numpy as np

from mammoview.evaluation.bootstrap import bootstrap_score
from mammoview.evaluation.cross_validation import RetrievalRun
from mammoview.search.rows import FeatureRows
from mammoview.values.search import Score

NEIGHBOR_COUNT = 5


def score_term_agreement(retrieval_run: RetrievalRun, field: str) -> Score | None:
    """Return the fraction of the nearest matches that share one of the query's terms in `field`.

    `field` is a key of `LESION_TERMS`. Only queries with such a term count, and chance is that of a random
    ranking of the lesions that have one. Return None if the library has fewer than two distinct terms, or no
    such query has a match.
    """
    query_terms, row_terms = (
        _read_terms(retrieval_run, rows, field)
        for rows in (retrieval_run.queries, retrieval_run.searched_rows)
    )
    query_indices = [
        index for index, terms in enumerate(query_terms) if terms and retrieval_run.matches[index]
    ]
    if not query_indices or len(frozenset().union(*row_terms)) < 2:
        return None
    is_described = np.array([bool(terms) for terms in row_terms])
    agreement_masks = {
        terms: np.array([not terms.isdisjoint(other) for other in row_terms]) for terms in set(query_terms)
    }
    fold_indices = retrieval_run.library.folds.fold_indices[retrieval_run.queries.cases]
    fractions, chance_levels = [], []
    for index in query_indices:
        agrees = agreement_masks[query_terms[index]]
        baseline_mask = retrieval_run.searchable_masks[fold_indices[index]] & is_described
        fractions.append(agrees[retrieval_run.matches[index][:NEIGHBOR_COUNT]].mean())
        chance_levels.append(agrees[baseline_mask].sum() / max(baseline_mask.sum(), 1))
    return bootstrap_score(
        np.array(fractions), retrieval_run.patients[query_indices], chance_levels=np.array(chance_levels)
    )


def score_hubness(retrieval_run: RetrievalRun) -> Score | None:
    """Return the largest fraction of queries among whose nearest matches one case appears.

    The interval is that of this case's fraction. Return None if no query has a match.
    """
    if not any(retrieval_run.matches):
        return None
    nearest_cases = [
        retrieval_run.searched_rows.cases[rows[:NEIGHBOR_COUNT]] for rows in retrieval_run.matches
    ]
    hub_case = np.bincount(np.concatenate(nearest_cases)).argmax()
    return bootstrap_score(
        np.array([hub_case in cases for cases in nearest_cases], float), retrieval_run.patients
    )


def _read_terms(retrieval_run: RetrievalRun, rows: FeatureRows, field: str) -> list[frozenset[str]]:
    texts = rows.map_by_label_group(
        retrieval_run.library.cases, lambda item: item.lesion.terms.get(field, "") if item.lesion else "", str
    )
    return [frozenset(filter(None, text.split(", "))) for text in texts.tolist()]
