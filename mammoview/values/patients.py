"""Patient identity matching, shared by hanging, priors, libraries and same-patient exclusion from searches.

A patient is identified by an ID and its issuer, unless the birth date or name conflicts. Placeholders are
ignored. Only `SAME` may be displayed together; only `DIFFERENT` may be offered as a match.

Strings are compared only for equality, so matching also works on their keyed hashes.
"""

import datetime
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import chain, combinations, product, repeat
from typing import NamedTuple

from mammoview.values.image import ImageHeader

# Values that anonymizers and converters write for every patient, after punctuation is removed.
_PLACEHOLDER_PATTERN = re.compile(
    r"(?:anon|anonym(?:ous|i[sz]ed|isiert|ise|e|o|us)?|unknown|unbekannt|inconnue?|none|null|na|removed"
    r"|redacted|deidentified|deid|hidden|blank|empty|default|dummy|test|no|not|available|specified"
    r"|patient|id|name|first|last|x|0)*"
)
# An integer as a spreadsheet or data frame exports it: 7734219.0, 7,734,219.00, '7734219 or ="7734219".
_FORMATTED_INTEGER = re.compile(
    r"""(?:'|=")?(?P<digits>[0-9]+|[1-9][0-9]{0,2}(?P<separator>[,.' \u202f\u2019])[0-9]{3}"""
    r"""(?:(?P=separator)[0-9]{3})*)(?:(?!(?P=separator))[.,]0{1,2})?"?"""
)
_THOUSANDS_SEPARATORS = (",", ".", "'", " ", "\u202f", "\u2019")
_ZERO_FRACTIONS = ("", ".0", ",0", ".00", ",00")
_HONORIFICS = {"mrs", "ms", "miss", "mr", "dr", "prof", "frau", "mme"}
# Anonymizers write this date, or an earlier one, for every patient.
_PLACEHOLDER_BIRTH_DATE = datetime.date(1901, 1, 1)
# A full hash of a name or birth date can be reversed by enumeration. Two characters of it can detect a
# conflict, but match too many people to identify anyone.
_TRUNCATED_HASH_LENGTH = 2


class IdentityMatch(Enum):
    """Whether two identities belong to one patient."""

    SAME = "same"
    AMBIGUOUS = "doubtful"
    DIFFERENT = "different"


class PatientId(NamedTuple):
    """A patient ID with its issuer, if stated."""

    value: str
    issuer: str | None = None


@dataclass(frozen=True, repr=False)
class PatientIdentity:
    """The patient attributes of an image or study, without placeholders: plaintext, or all hashed with one
    key.
    """

    ids: tuple[PatientId, ...] = ()
    name_words: frozenset[str] = field(default_factory=frozenset)
    birth_date: str | None = None
    person: str | None = None
    """Name and birth date in one string, which links a patient across different IDs."""
    study_uid: str | None = None

    @classmethod
    def from_header(cls, header: ImageHeader) -> PatientIdentity:
        """Return the normalized identity in `header`."""
        other_ids = zip(header.other_patient_ids, chain(header.other_issuers, repeat(None)), strict=False)
        ids = tuple(
            PatientId(value.strip(), (issuer or "").strip().casefold() or None)
            for value, issuer in ((header.patient_id, header.issuer), *other_ids)
            if value and not is_placeholder(value)
        )
        name_words = _tokenize_name(header.patient_name or "")
        stated_birth_date = header.birth_date
        birth_date = (
            stated_birth_date.isoformat()
            if stated_birth_date and stated_birth_date > _PLACEHOLDER_BIRTH_DATE
            else None
        )
        person = " ".join([*sorted(name_words[:2]), birth_date]) if name_words and birth_date else None
        return cls(tuple(dict.fromkeys(ids)), frozenset(name_words), birth_date, person, header.study_uid)

    def to_hashed(self, keyed_hash: Callable[[str], str]) -> PatientIdentity:
        """Return the identity as a library may store it. An ID becomes `keyed_hash(id)`, its pseudonym."""

        def hash_optional(prefix: str, text: str | None) -> str | None:
            return text and keyed_hash(f"{prefix} {text}")

        return PatientIdentity(
            tuple(
                PatientId(keyed_hash(value), hash_optional("issuer", issuer)) for value, issuer in self.ids
            ),
            frozenset(keyed_hash(f"name {word}")[-_TRUNCATED_HASH_LENGTH:] for word in self.name_words),
            self.birth_date and keyed_hash(f"born {self.birth_date}")[-_TRUNCATED_HASH_LENGTH:],
            hash_optional("person", self.person),
            hash_optional("study", self.study_uid),
        )

    @property
    def index_keys(self) -> frozenset[str]:
        """Keys for an inverted index: two identities that share none are `DIFFERENT`."""
        return frozenset(
            filter(None, (*(patient_id.value for patient_id in self.ids), self.person, self.study_uid))
        )


def is_placeholder(text: str) -> bool:
    """Return whether an ID or name identifies nobody, such as ANON, UNKNOWN, 000000 or an empty string."""
    return bool(_PLACEHOLDER_PATTERN.fullmatch(re.sub(r"[\W_]", "", _fold_text(text))))


def normalize_id(text: str) -> str:
    """Return the digits of an id that a spreadsheet formatted as a number, and any other id unchanged."""
    match = _FORMATTED_INTEGER.fullmatch(unicodedata.normalize("NFKC", text).strip())
    return re.sub("[^0-9]", "", match["digits"]) if match else text


def list_id_spellings(text: str) -> list[str]:
    """Return `text`, then the other spellings of the same id. Release 0.2.0 hashed ids as spelled."""
    digits = normalize_id(text)
    if not re.fullmatch("[0-9]{1,64}", digits):
        return [text]
    integers = [digits, *(f"{int(digits):,}".replace(",", separator) for separator in _THOUSANDS_SEPARATORS)]
    numbers = [integer + fraction for integer in integers for fraction in _ZERO_FRACTIONS]
    spellings = [text, *numbers, f"'{digits}", f'="{digits}"']
    return [spelling for spelling in dict.fromkeys(spellings) if normalize_id(spelling) == digits]


def compare_identities(first: PatientIdentity, second: PatientIdentity) -> IdentityMatch:
    """Return whether two identities belong to one patient. The comparison is symmetric."""
    names_agree, birth_dates_agree = (
        _compare_names(first, second),
        _compare_optional(first.birth_date, second.birth_date),
    )
    if names_agree is False and birth_dates_agree is False:
        return IdentityMatch.DIFFERENT
    issuers = [(a.issuer, b.issuer) for a, b in product(first.ids, second.ids) if a.value == b.value]
    same_issuer = any(a == b for a, b in issuers)
    issuer_unstated = any(a is None or b is None for a, b in issuers)
    same_study = _compare_optional(first.study_uid, second.study_uid)
    if not has_identity_conflict(first, second) and (
        same_issuer or same_study or (issuer_unstated and (names_agree or birth_dates_agree))
    ):
        return IdentityMatch.SAME
    if same_issuer or issuer_unstated or same_study or _compare_optional(first.person, second.person):
        return IdentityMatch.AMBIGUOUS
    return IdentityMatch.DIFFERENT


def has_identity_conflict(first: PatientIdentity, second: PatientIdentity) -> bool:
    """Return whether both identities state a name, a birth date or IDs, and the values are incompatible."""
    id_matches = (
        a.value == b.value and _compare_optional(a.issuer, b.issuer) is not False
        for a, b in product(first.ids, second.ids)
    )
    ids_conflict = bool(first.ids and second.ids) and not any(id_matches)
    return ids_conflict or False in (
        _compare_names(first, second),
        _compare_optional(first.birth_date, second.birth_date),
    )


def group_patients(identities: Sequence[PatientIdentity]) -> list[int]:
    """Return a patient index for each identity, numbered from 0 in order of appearance.

    Groups are connected by `SAME`. An identity that matches two conflicting groups joins neither.
    """
    groups: dict[PatientIdentity, list[PatientIdentity]] = {}
    identity_index = _IdentityIndex(identities)
    # Process the most complete identities first, so that a sparse one is compared with all its candidates.
    for identity in sorted(dict.fromkeys(identities), key=score_completeness, reverse=True):
        candidates = identity_index.find_candidates(identity)
        matching_groups = {
            id(groups[other]): groups[other]
            for other in candidates
            if compare_identities(identity, other) is IdentityMatch.SAME
        }
        groups_to_merge = [[identity], *matching_groups.values()]
        if any(_has_group_conflict(a, b) for a, b in combinations(groups_to_merge, 2)):
            groups_to_merge = [[identity]]
        group = list(chain.from_iterable(groups_to_merge))
        groups.update(dict.fromkeys(group, group))
        identity_index.add_identity(identity)
    patient_indices: dict[object, int] = {}
    # Without an ID or a study UID, equal identities may still belong to different patients.
    keys = (
        id(groups[identity]) if identity.ids or identity.study_uid else (index,)
        for index, identity in enumerate(identities)
    )
    return [patient_indices.setdefault(key, len(patient_indices)) for key in keys]


class _IdentityIndex:
    """An inverted index of possible `SAME` matches, which avoids scanning all patients that share an ID.

    Birth dates must be equal unless one is missing. Names agree if one contains all words of the other, and
    therefore its rarest word.
    """

    def __init__(self, identities: Iterable[PatientIdentity]) -> None:
        self._word_counts = Counter(word for identity in set(identities) for word in identity.name_words)
        self._identities_by_key: dict[tuple[object, ...], list[PatientIdentity]] = defaultdict(list)

    def add_identity(self, identity: PatientIdentity) -> None:
        """Insert `identity` under each combination of its index keys, birth date and name words."""
        name_keys = [
            "any",
            ("rarest", self._get_rarest_word(identity)),
            *(("has", word) for word in identity.name_words),
        ]
        for key in product(identity.index_keys, ("any", identity.birth_date), name_keys):
            self._identities_by_key[key].append(identity)

    def find_candidates(self, identity: PatientIdentity) -> set[PatientIdentity]:
        """Return a superset of the inserted identities that are `SAME` as `identity`."""
        birth_date_keys = (identity.birth_date, None) if identity.birth_date else ("any",)
        subset_name_keys = [("rarest", word) for word in (*identity.name_words, None)]
        name_keys: Sequence[object] = (
            [("has", self._get_rarest_word(identity)), *subset_name_keys] if identity.name_words else ["any"]
        )
        return {
            other
            for key in product(identity.index_keys, birth_date_keys, name_keys)
            for other in self._identities_by_key.get(key, ())
        }

    def _get_rarest_word(self, identity: PatientIdentity) -> str | None:
        return min(identity.name_words, key=self._word_counts.__getitem__, default=None)


def score_completeness(identity: PatientIdentity) -> tuple[int, int]:
    """Return a sort key: the number of stated attributes, then the number of name words."""
    attributes = (
        identity.ids,
        identity.name_words,
        identity.birth_date,
        any(patient_id.issuer for patient_id in identity.ids),
    )
    return sum(map(bool, attributes)), len(identity.name_words)


def _has_group_conflict(first: Iterable[PatientIdentity], second: Iterable[PatientIdentity]) -> bool:
    """Return whether two groups conflict. Different IDs alone do not: a third file may list both."""
    return any(
        has_identity_conflict(a, b)
        and (_has_common_id_or_study(a, b) or has_identity_conflict(_strip_ids(a), _strip_ids(b)))
        for a, b in product(first, second)
    )


def _has_common_id_or_study(first: PatientIdentity, second: PatientIdentity) -> bool:
    return bool((first.index_keys & second.index_keys) - {first.person})


def _strip_ids(identity: PatientIdentity) -> PatientIdentity:
    return PatientIdentity((), identity.name_words, identity.birth_date)


def _compare_optional(first: str | None, second: str | None) -> bool | None:
    """Return whether the strings are equal, or None if either is missing."""
    return first == second if first and second else None


def _compare_names(first: PatientIdentity, second: PatientIdentity) -> bool | None:
    """Return whether one name's words are a subset of the other's, or None if either is missing."""
    a, b = first.name_words, second.name_words
    return (a <= b or b <= a) if a and b else None


def _tokenize_name(name: str) -> list[str]:
    """Return the words of `name` without honorifics and initials. Müller, Mueller and MULLER are equal."""
    if is_placeholder(name):
        return []
    words = re.findall(r"[^\W_]+", re.sub("['\u2019]", "", _fold_text(name)))
    significant_words = (
        word for word in words if word not in _HONORIFICS and not re.fullmatch("[a-z]", word)
    )
    return [re.sub("(?<=[aou])e", "", word) for word in significant_words]


def _fold_text(text: str) -> str:
    """Return `text` case-folded and without diacritics."""
    return "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
