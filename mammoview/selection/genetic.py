"""A genetic algorithm over groups of features."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin

from mammoview.selection.fitness import MAX_SEARCH_ROWS, FeatureSubset, PrecisionFitness
from mammoview.selection.sample import draw_sample, get_group_columns, get_support_mask, store_selection
from mammoview.values import Array, Mask, ProgressCallback, ignore_progress


class GeneticSearch(SelectorMixin, BaseEstimator):
    """Select by binary tournaments, single-point crossover, per-gene mutation and elitism.

    `groups` gives each column's gene index; by default each column is a gene. The search stops after
    `generations`, or when every query has perfect precision.
    """

    def __init__(
        self,
        *,
        population: int = 20,
        generations: int = 100,
        crossover: float = 0.7,
        mutation: float = 0.001,
        neighbours: int = 15,
        groups: Sequence[int] | None = None,
        seed: int = 0,
    ) -> None:
        self.population = population
        self.generations = generations
        self.crossover = crossover
        self.mutation = mutation
        self.neighbours = neighbours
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
        sample = draw_sample(self, X, y, patients, max_rows=MAX_SEARCH_ROWS, seed=self.seed)
        fitness = PrecisionFitness(sample, self.neighbours)
        random = np.random.default_rng(self.seed)
        feature_count = self.n_features_in_
        genes = get_group_columns(
            range(feature_count) if self.groups is None else self.groups, sample, feature_count
        )
        gene_by_column = np.empty(fitness.feature_count, int)
        for gene, columns in enumerate(genes):
            gene_by_column[columns] = gene

        def evaluate_individual(
            support: Mask, relatives: list[FeatureSubset], generation: int
        ) -> FeatureSubset:
            """Score `support`, updating the distances of the most similar subset in `relatives`."""
            progress("Evolving feature sets", generation, self.generations + 1)
            nearest = min(relatives, key=lambda other: np.count_nonzero(other.support != support))
            differing = np.flatnonzero(nearest.support != support)
            return fitness.toggle_columns(nearest, differing) if len(differing) else nearest

        initial_chromosomes = random.random((self.population, len(genes))) < 0.5
        initial_chromosomes[np.arange(self.population), random.integers(len(genes), size=self.population)] = (
            True
        )
        individuals = [
            evaluate_individual(chromosome[gene_by_column], [fitness.empty_subset], 0)
            for chromosome in initial_chromosomes
        ]
        for generation in range(1, self.generations + 1):
            children = [_select_fittest(individuals)]
            if children[0].score >= fitness.query_count:
                break
            while len(children) < self.population:
                for support in self._create_offspring(individuals, gene_by_column, random)[
                    : self.population - len(children)
                ]:
                    children.append(evaluate_individual(support, individuals + children, generation))
            individuals = children
        store_selection(self, sample, np.flatnonzero(_select_fittest(individuals).support))
        return self

    def _create_offspring(
        self, individuals: list[FeatureSubset], gene_by_column: Array, random: np.random.Generator
    ) -> list[Mask]:
        gene_count = gene_by_column.max() + 1
        first_parent, second_parent = (
            _select_fittest([individuals[first], individuals[second]]).support
            for first, second in random.integers(len(individuals), size=(2, 2))
        )
        crossover_point = (
            random.integers(1, max(gene_count, 2)) if random.random() < self.crossover else gene_count
        )
        return [
            np.where(gene_by_column < crossover_point, head, tail)
            ^ (random.random(gene_count) < self.mutation)[gene_by_column]
            for head, tail in ((first_parent, second_parent), (second_parent, first_parent))
        ]

    _get_support_mask = get_support_mask


def _select_fittest(subsets: list[FeatureSubset]) -> FeatureSubset:
    return max(subsets, key=lambda subset: subset.sort_key)
