"""Lookup of cases by name, id, title or source file name."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import PurePath

from mammoview.library import privacy
from mammoview.store import LibrarySnapshot
from mammoview.store.garbage_collection import pause_garbage_collection
from mammoview.values.cases import Case

SHORT_ID_LENGTH = 12


class CaseNameIndex:
    """Lazily built indexes from user-supplied names to cases."""

    def __init__(self, store: LibrarySnapshot) -> None:
        self._store = store

    def find_cases(self, name: str) -> list[Case]:
        """Return the cases that match `name` by name or id, else by title, else by source file name."""
        path = PurePath(name)
        if cases := self._by_name.get(name) or self._by_title.get(name):
            return cases
        file_hashes = (
            privacy.hash_file_name(file_name, self._store.compute_pseudonym)
            for file_name in (name, path.name, path.stem)
        )
        return next(filter(None, map(self._by_file.get, file_hashes)), None) or self._by_name.get(
            path.stem, []
        )

    @cached_property
    def _by_name(self) -> dict[str, list[Case]]:
        return self._build_index(lambda case: {case.name, case.digest, case.digest[:SHORT_ID_LENGTH]})

    @cached_property
    def _by_title(self) -> dict[str, list[Case]]:
        return self._build_index(lambda case: [case.title] if case.title else [])

    @cached_property
    def _by_file(self) -> dict[str, list[Case]]:
        return self._build_index(lambda case: self._store.get_provenance(case.digest).file_name_hashes)

    def _build_index(self, get_names: Callable[[Case], Iterable[str]]) -> dict[str, list[Case]]:
        cases_by_name = defaultdict(list)
        with pause_garbage_collection():
            for case in self._store.cases:
                for name in get_names(case):
                    cases_by_name[name].append(case)
        return dict(cases_by_name)
