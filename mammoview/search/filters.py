"""Filtering of search results by case labels and free text."""

from collections import defaultdict
from dataclasses import astuple, dataclass
from functools import cached_property

from mammoview.search.rows import SearchItem
from mammoview.values.search import Options


@dataclass(frozen=True)
class MatchFilter:
    """The filter fields of `Options`. A row must satisfy every non-empty field."""

    findings: frozenset[str]
    pathologies: frozenset[str]
    densities: frozenset[str]
    terms: frozenset[tuple[str, str]]
    text: str

    @classmethod
    def from_options(cls, options: Options) -> MatchFilter:
        """Return the filter of `options`, with its text stripped and case-folded."""
        text = options.text.strip().casefold()
        return cls(options.findings, options.pathologies, options.densities, options.terms, text)

    def __bool__(self) -> bool:
        return any(astuple(self))

    def matches_labels(self, item: SearchItem) -> bool:
        """Return whether `item` passes the finding, pathology, density and lexicon term filters."""
        return (
            (not self.findings or item.finding in self.findings)
            and (not self.pathologies or item.pathology in self.pathologies)
            and (not self.densities or item.case.diagnosis.density in self.densities)
            and (not self.terms or self._matches_terms(item))
        )

    @cached_property
    def _requested_values_by_term(self) -> dict[str, set[str]]:
        requested = defaultdict(set)
        for term, value in self.terms:
            requested[term].add(value.casefold())
        return requested

    def _matches_terms(self, item: SearchItem) -> bool:
        lesion_terms = item.lesion.terms if item.lesion else {}

        def get_term_values(term: str) -> set[str]:
            values = set(lesion_terms.get(term, "").casefold().split(", "))
            # Category 4 includes 4a to 4c.
            return values | {value[:1] for value in values} if term == "category" else values

        return all(
            requested & get_term_values(term) for term, requested in self._requested_values_by_term.items()
        )

    def matches_text(self, item: SearchItem) -> bool:
        """Return whether every word of `text` occurs in the item's name, note, labels or details."""
        case, lesion = item.case, item.lesion
        texts = [case.name, case.title, case.diagnosis.note, *case.diagnosis.details.values()]
        texts += [item.finding or "", item.pathology or ""]
        if lesion:
            texts += [*lesion.terms.values(), *lesion.details.values()]
        searchable_text = " ".join(texts).casefold()
        return all(word in searchable_text for word in self.text.split())
