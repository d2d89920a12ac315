"""Grouping of a library's cases by patient, and lookup of the cases of a query image's patient.

Header identities are compared by `values.patients.compare_identities`. A table's ids take precedence over
them.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product

import numpy as np

from mammoview.library import privacy
from mammoview.library.patients.duplicates import DuplicateFinder
from mammoview.store import LibrarySnapshot
from mammoview.store.case_serialization import CaseSummary, is_pseudonym
from mammoview.store.garbage_collection import pause_garbage_collection
from mammoview.store.provenance import HashedIdentity, SourcePatientId
from mammoview.values import Array, Mask, ProgressCallback
from mammoview.values.cases import Case
from mammoview.values.image import WorkingImage
from mammoview.values.patients import (
    IdentityMatch,
    PatientId,
    PatientIdentity,
    compare_identities,
    is_placeholder,
    list_id_spellings,
)

# A patient may be listed twice or with several spellings. A key shared more widely identifies nobody.
_MAX_SOURCE_IDS_PER_KEY = 2
_MAX_IDENTITIES_PER_KEY = 4


def derive_identity_from_case(case: Case | CaseSummary, keyed_hash: privacy.KeyedHash) -> HashedIdentity:
    """Return an identity for a case whose provenance has none, from its `patient` and aliases.

    The plain patient id of a public case is hashed.
    """
    if not is_pseudonym(case.patient):
        return HashedIdentity(source_ids=(SourcePatientId(keyed_hash(case.patient)),))
    aliases = tuple(map(PatientId, case.patient_aliases))
    return HashedIdentity(PatientIdentity(aliases), (SourcePatientId(case.patient),))


class PatientIndex:
    """A lazily built index of the patients of a library snapshot."""

    def __init__(self, store: LibrarySnapshot) -> None:
        self._store = store
        self._duplicate_finder = DuplicateFinder(store)

    @cached_property
    def patient_indices(self) -> Array:
        """Shape (cases,): a patient index, shared by cases that are or may be of the same patient."""
        return self._assign_patient_indices(IdentityMatch.SAME, IdentityMatch.AMBIGUOUS)

    @cached_property
    def patient_count(self) -> int:
        """The number of patients, with ambiguous identities counted separately."""
        return len(np.unique(self._assign_patient_indices(IdentityMatch.SAME)))

    def warm_up(self) -> None:
        """Build the indexes that the first `find_patient_cases` call needs."""
        self._duplicate_finder.load_index()
        self.patient_indices, self._case_index_by_patient  # noqa: B018

    def update_fingerprints(self, progress: ProgressCallback) -> None:
        """Compute the fingerprints that are absent or outdated."""
        self._duplicate_finder.load_index(progress)

    def find_patient_cases(
        self, image: WorkingImage, patient_ids: Iterable[str] = (), breast: Mask | None = None
    ) -> Array:
        """Return the indices of the cases that are or may be of the patient of `image`.

        The patient is identified by pixels (also of a copy), by header and by `patient_ids`. `breast` is the
        automatic breast mask, computed here if None.
        """
        index = self._index
        duplicate_cases = self._duplicate_finder.find_duplicate_cases(image, breast)
        identity_indices = index.identity_index_by_case[duplicate_cases].tolist()
        header = image.header
        header_identity = PatientIdentity.from_header(header).to_hashed(self._store.compute_pseudonym)
        # The keys of a duplicate case are already resolved, within its table's namespace.
        resolved_keys = {key for i in identity_indices for key in _get_index_keys(index.identities[i])}
        query_identity = index.strip_non_identifying_keys(HashedIdentity(header_identity))
        for key in _get_index_keys(query_identity) - resolved_keys:
            candidates = index.indices_by_key.get(key, ())
            identity_indices += [
                i
                for i in candidates
                if _compare_hashed_identities(query_identity, index.identities[i])
                is not IdentityMatch.DIFFERENT
            ]
        # An image opened from the library has the patient's pseudonym as its id.
        identity_indices += self._find_identities_by_pseudonym(header.patient_id or "")
        # The header's literal spelling was compared above, together with its issuer and name.
        stated_ids = (header.patient_id or "", *header.other_patient_ids)
        respelled = [spelling for text in stated_ids for spelling in list_id_spellings(text)[1:]]
        spellings = [spelling for text in patient_ids for spelling in list_id_spellings(text)]
        return self._find_cases_by_identities(
            [*identity_indices, *self._find_identities_by_ids([*spellings, *respelled])]
        )

    def find_cases_by_patient_ids(self, patient_ids: Iterable[str]) -> Array:
        """Return the indices of the cases whose patients have these source ids."""
        return self._find_cases_by_identities(self._find_identities_by_ids(patient_ids))

    def _find_identities_by_ids(self, patient_ids: Iterable[str]) -> list[int]:
        index, identity_indices = self._index, []
        for text in (patient_id for patient_id in patient_ids if not is_placeholder(patient_id)):
            query_id = privacy.hash_source_patient_id(text, self._store.compute_pseudonym)
            candidates = index.indices_by_key.get(query_id.value, [])
            # The id 001 matches the id 1 only if no table has the exact spelling 001.
            spellings = {
                i: {source_id.spelling_hash for source_id in index.identities[i].source_ids} - {""}
                for i in candidates
            }
            has_exact_match = any(query_id.spelling_hash in hashes for hashes in spellings.values())
            identity_indices += [
                i
                for i, hashes in spellings.items()
                if not (has_exact_match and hashes) or query_id.spelling_hash in hashes
            ]
            identity_indices += self._find_identities_by_pseudonym(text)
        return identity_indices

    def _find_identities_by_pseudonym(self, patient: str) -> list[int]:
        return (
            [self._index.identity_index_by_case[self._case_index_by_patient[patient]]]
            if patient in self._case_index_by_patient
            else []
        )

    def _find_cases_by_identities(self, identities: Sequence[int]) -> Array:
        patients = self.patient_indices[self._index.first_case_indices[list(identities)]]
        return np.flatnonzero(np.isin(self.patient_indices, patients))

    def _assign_patient_indices(self, *match_types: IdentityMatch) -> Array:
        """Return each case's patient index, by union-find over the relations of type `match_types`."""
        parents = list(range(len(self._index.identities)))

        def find_root(i: int) -> int:
            while parents[i] != i:
                parents[i] = parents[parents[i]]
                i = parents[i]
            return i

        for first, second, match_type in self._index.relations:
            if match_type in match_types:
                low, high = sorted((find_root(first), find_root(second)))
                parents[high] = low
        roots = np.array([find_root(i) for i in range(len(parents))], int)
        return np.unique(roots, return_inverse=True)[1][self._index.identity_index_by_case]

    @cached_property
    def _case_index_by_patient(self) -> dict[str, int]:
        """The index of one case of each patient."""
        return {case.patient: case_index for case_index, case in enumerate(self._store.cases.summaries)}

    @cached_property
    def _index(self) -> _IdentityIndex:
        with pause_garbage_collection():
            return _IdentityIndex.from_store(self._store)


@dataclass(frozen=True, eq=False)
class _IdentityIndex:
    """The distinct identities of a library, an inverted index of their keys, and pairwise matches."""

    identities: list[HashedIdentity]
    """Distinct identities, with non-identifying keys removed."""
    identity_index_by_case: Array
    first_case_indices: Array
    indices_by_key: dict[str, list[int]]
    non_identifying_keys: set[str]
    relations: list[tuple[int, int, IdentityMatch]]

    @staticmethod
    def from_store(store: LibrarySnapshot) -> _IdentityIndex:
        identity_indices: dict[tuple[str, tuple[str, ...], int], int] = {}
        identities: list[HashedIdentity] = []
        identity_by_exam: dict[str, int] = {}
        identity_by_case, first_cases, relations = [], [], []
        case_identities = zip(store.cases.summaries, store.read_identities(), strict=True)
        for case_index, (case, identity) in enumerate(case_identities):
            identity_index = identity_indices.setdefault(
                (case.patient, case.patient_aliases, id(identity)), len(identity_indices)
            )
            if identity_index == len(identities):
                identities.append(identity or derive_identity_from_case(case, store.compute_pseudonym))
                first_cases.append(case_index)
            identity_by_case.append(identity_index)
            if case.exam and identity_by_exam.setdefault(case.exam, identity_index) != identity_index:
                relations.append((identity_by_exam[case.exam], identity_index, IdentityMatch.SAME))
        indices_by_key = _index_by_key(identities)
        non_identifying_keys = {
            key
            for key, indices in indices_by_key.items()
            if _is_non_identifying_key(key, indices, identities)
        }
        index = _IdentityIndex(
            identities,
            np.array(identity_by_case, np.intp),
            np.array(first_cases, np.intp),
            indices_by_key,
            non_identifying_keys,
            relations,
        )
        if non_identifying_keys:
            identities = [index.strip_non_identifying_keys(item) for item in identities]
            index = replace(index, identities=identities, indices_by_key=_index_by_key(identities))
        for key, indices in index.indices_by_key.items():
            if len(indices) > 1:
                relations += _compute_relations(key, indices, identities)
        return index

    def strip_non_identifying_keys(self, identity: HashedIdentity) -> HashedIdentity:
        """Return `identity` without the keys that too many patients share.

        Without a source id, a shared header id is qualified by name and birth date instead of being removed.
        """
        header_identity, non_identifying_keys = identity.header_identity, self.non_identifying_keys
        if non_identifying_keys.isdisjoint(header_identity.index_keys):
            return identity
        person = (
            ""
            if identity.source_ids
            else " ".join([*sorted(header_identity.name_words), header_identity.birth_date or ""]).strip()
        )
        ids = tuple(
            header_id._replace(value=f"{header_id.value} {person}")
            if header_id.value in non_identifying_keys
            else header_id
            for header_id in header_identity.ids
            if person or header_id.value not in non_identifying_keys
        )
        study_uid, person_key = (
            None if key in non_identifying_keys else key
            for key in (header_identity.study_uid, header_identity.person)
        )
        return replace(
            identity,
            header_identity=replace(header_identity, ids=ids, study_uid=study_uid, person=person_key),
        )


def _get_index_keys(identity: HashedIdentity) -> set[str]:
    header_identity = identity.header_identity
    ids = {item.value for item in identity.source_ids} | {item.value for item in header_identity.ids}
    return ids.union(filter(None, (header_identity.person, header_identity.study_uid)))


def _index_by_key(identities: list[HashedIdentity]) -> dict[str, list[int]]:
    indices_by_key = defaultdict(list)
    for index, identity in enumerate(identities):
        for key in _get_index_keys(identity):
            indices_by_key[key].append(index)
    return dict(indices_by_key)


def _is_non_identifying_key(key: str, identity_indices: list[int], identities: list[HashedIdentity]) -> bool:
    """Return whether the header value `key` is shared by too many patients to identify one."""
    if len(identity_indices) < 2:
        return False
    ids_by_namespace, unlisted = defaultdict(set), set()
    for identity in (
        identities[i] for i in identity_indices if key in identities[i].header_identity.index_keys
    ):
        if identity.source_ids:
            ids_by_namespace[identity.source_ids[0].namespace].add(identity.source_ids[0].value)
        else:
            unlisted.add(
                (
                    identity.header_identity.ids[:1],
                    identity.header_identity.name_words,
                    identity.header_identity.birth_date,
                )
            )
    for namespace, values in ids_by_namespace.items():
        namespace_ids = (
            item.source_ids[0]
            for item in identities
            if item.source_ids and item.source_ids[0].namespace == namespace
        )
        if len(values) > _MAX_SOURCE_IDS_PER_KEY or (
            len(values) > 1 and all(item.value in values for item in namespace_ids)
        ):
            return True
    return len(unlisted) > _MAX_IDENTITIES_PER_KEY


def _compute_relations(
    key: str, identity_indices: list[int], identities: list[HashedIdentity]
) -> list[tuple[int, int, IdentityMatch]]:
    """Return the pairwise matches of the identities that share `key`.

    Identities that differ only in study UID are compared through one representative.
    """
    representatives: dict[HashedIdentity, int] = {}
    relations = []
    for index in identity_indices:
        identity = identities[index]
        if key != identity.header_identity.study_uid:
            identity = replace(identity, header_identity=replace(identity.header_identity, study_uid=None))
        if (first := representatives.setdefault(identity, index)) != index:
            relations.append((first, index, _compare_hashed_identities(identities[first], identities[index])))
    pairs = combinations(representatives.values(), 2)
    return relations + [(a, b, _compare_hashed_identities(identities[a], identities[b])) for a, b in pairs]


def _compare_hashed_identities(first: HashedIdentity, second: HashedIdentity) -> IdentityMatch:
    if not (first.source_ids and second.source_ids):
        return compare_identities(_to_header_identity(first), _to_header_identity(second))
    ours, theirs = (
        [source_id for source_id in item.source_ids if source_id.value == item.source_ids[0].value]
        for item in (first, second)
    )
    same_namespace = [(a, b) for a, b in product(ours, theirs) if a.namespace == b.namespace]
    has_global_id = any(not item.namespace for item in (*ours, *theirs))
    if ours[0].value == theirs[0].value and (same_namespace or has_global_id):
        return IdentityMatch.SAME
    header_match = compare_identities(first.header_identity, second.header_identity)
    if header_match is IdentityMatch.SAME and not same_namespace:
        return header_match
    if header_match is not IdentityMatch.DIFFERENT or any(
        _may_be_same_id(a, b) for a, b in product(first.source_ids, second.source_ids)
    ):
        return IdentityMatch.AMBIGUOUS
    # The header of one may contain the id under which a table lists the other.
    for table_side, header_side in ((first, second), (second, first)):
        if any(
            a.value == b.value for a, b in product(table_side.source_ids, header_side.header_identity.ids)
        ):
            return IdentityMatch.AMBIGUOUS
    return IdentityMatch.DIFFERENT


def _may_be_same_id(first: SourcePatientId, second: SourcePatientId) -> bool:
    if first.namespace == second.namespace or not (first.namespace and second.namespace):
        return first.value == second.value
    return first.spelling_hash == second.spelling_hash and not (first.has_issuer and second.has_issuer)


def _to_header_identity(identity: HashedIdentity) -> PatientIdentity:
    """Return the header identity plus the source ids, without issuer: table namespaces are not issuers."""
    source_ids = (PatientId(source_id.value) for source_id in identity.source_ids)
    return replace(identity.header_identity, ids=(*source_ids, *identity.header_identity.ids))
