"""Serialization of a case line: labels, fingerprint, identity and provenance, separated by tabs.

The fields are JSON arrays rather than objects, which halves the time to open a large library.
docs/format.md gives their layout.
"""

import json
import re
from base64 import b64encode
from binascii import a2b_base64
from collections.abc import Callable, Hashable, Sequence
from dataclasses import fields as get_dataclass_fields
from typing import Any, NamedTuple, cast

from mammoview.store import schema
from mammoview.store.library_directory import CROP_FORMAT_VERSION, IMAGE_FORMAT_VERSION
from mammoview.store.provenance import (
    CaseLabels,
    CaseProvenance,
    HashedIdentity,
    LabelVersion,
    SourcePatientId,
)
from mammoview.values.cases import Case, Diagnosis, Lesion
from mammoview.values.geometry import Circle
from mammoview.values.patients import PatientId, PatientIdentity

FIELD_COUNT = 4

_PSEUDONYM_PATTERN = re.compile("[0-9a-f]{16}")
_SOURCE_KEY_WITH_TABLE_ID = re.compile("(.*) ([0-9a-f]{16})")
_SAME_AS_CASE_DIAGNOSIS = True
"""Stored instead of a source diagnosis that equals the case's, as nearly all do."""


class CaseSummary(NamedTuple):
    """The fields that opening a library needs from every case. Much faster to build than a `Case`."""

    patient: str
    patient_aliases: tuple[str, ...]
    exam: str
    label_key: Hashable
    """Equal if extent and diagnosis are, apart from notes, details, finding ids and circle geometry."""


def pack_case_line(case: Case, provenance: CaseProvenance) -> bytes:
    """Return the case line of `case`, without a trailing newline."""
    image_fields = [case.digest, case.name, case.patient, case.source, case.side, case.view, case.synthetic]
    format_2_fields = [case.exam, case.title, case.scale, case.mirrored]
    labels = [*image_fields, case.patient_aliases, *_pack_diagnosis(case.diagnosis), *format_2_fields]
    if case.extent == "crop":  # Omitted for an image, whose line stays in format 2.
        labels.append(case.extent)
    source_diagnosis = provenance.source_diagnosis and (
        _SAME_AS_CASE_DIAGNOSIS
        if provenance.source_diagnosis == case.diagnosis
        else _pack_diagnosis(provenance.source_diagnosis)
    )
    source_field = (
        f"{provenance.source_key} {provenance.table_id}" if provenance.table_id else provenance.source_key
    )
    source_fields = [
        source_field,
        provenance.file_name_hashes,
        provenance.identifier_hashes,
        source_diagnosis,
        sorted(provenance.edited_fields),
    ]
    pixel_fields = [
        provenance.has_manual_outline,
        provenance.tile_coverage,
        provenance.image_shape,
        provenance.quality_warnings,
        provenance.needs_privacy_review,
    ]
    provenance_fields = [
        *source_fields,
        [_pack_version(version) for version in provenance.history],
        *pixel_fields,
    ]
    identity = _encode_json(_pack_identity(provenance.identity)) if provenance.identity else b""
    return b"\t".join(
        [_encode_json(labels), b64encode(provenance.fingerprint), identity, _encode_json(provenance_fields)]
    )


def get_line_format_version(line: bytes) -> int:
    """Return the oldest library format that can read the case line `line`."""
    is_crop = line.partition(b"\t")[0].endswith(b',"crop"]')
    return CROP_FORMAT_VERSION if is_crop else IMAGE_FORMAT_VERSION


def is_pseudonym(patient: str) -> bool:
    """Return whether `patient` is a keyed hash. Public collections keep their published ids."""
    return bool(_PSEUDONYM_PATTERN.fullmatch(patient))


def unpack_cases(lines: Sequence[bytes]) -> list[Case]:
    """Return the case of each line."""
    return [_unpack_case(fields) for fields in _parse_label_fields(lines)]


def unpack_summaries(lines: Sequence[bytes]) -> list[CaseSummary]:
    """Return the summary of each line. Equal label keys share one object."""
    interned_keys: dict[Hashable, Hashable] = {}
    summaries = []
    for fields in _parse_label_fields(lines):
        patient, _, _, _, _, aliases, lesions, normal, density = fields[2:11]
        lesion_keys = [
            (not lesion[0], lesion[1], lesion[2], _get_hashable_terms(lesion[4]) if len(lesion) > 4 else ())
            for lesion in lesions
        ]
        label_key = interned_keys.setdefault(key := (normal, density, *lesion_keys, *fields[17:]), key)
        summaries.append(CaseSummary(patient, tuple(aliases), fields[13], label_key))
    return summaries


def unpack_fingerprints(lines: Sequence[bytes]) -> list[bytes]:
    """Return the fingerprint of each line; it is empty if none is stored."""
    return [a2b_base64(line.split(b"\t", 2)[1]) for line in lines]


def unpack_identities(lines: Sequence[bytes]) -> list[HashedIdentity | None]:
    """Return the identity of each line, or None. Equal identities share one object."""
    identity_fields = [line.split(b"\t", 3)[2] for line in lines]
    distinct_fields = list(filter(None, dict.fromkeys(identity_fields)))
    identities = dict(
        zip(
            distinct_fields,
            map(_unpack_identity, json.loads(b"[" + b",".join(distinct_fields) + b"]")),
            strict=True,
        )
    )
    return [identities.get(field) for field in identity_fields]


def unpack_provenance(line: bytes, case: Case) -> CaseProvenance:
    """Return the provenance in `line`. `case` must be the case of the same line."""
    _, fingerprint, identity, provenance_json = line.split(b"\t")
    source_key, name_hashes, id_hashes, source_diagnosis, edited_fields, history, *pixel_fields = json.loads(
        provenance_json
    )
    has_manual_outline, tile_coverage, shape, quality_warnings, needs_privacy_review = pixel_fields
    source_key, table_id = (
        match.groups() if (match := _SOURCE_KEY_WITH_TABLE_ID.fullmatch(source_key)) else (source_key, "")
    )
    return CaseProvenance(
        source_key=source_key,
        table_id=table_id,
        file_name_hashes=tuple(name_hashes),
        identifier_hashes=tuple(id_hashes),
        source_diagnosis=case.diagnosis
        if source_diagnosis is _SAME_AS_CASE_DIAGNOSIS
        else source_diagnosis and _unpack_diagnosis(*source_diagnosis),
        edited_fields=frozenset(edited_fields),
        history=tuple(_unpack_version(*version) for version in history),
        has_manual_outline=has_manual_outline,
        tile_coverage=tile_coverage,
        image_shape=shape and tuple(shape),
        quality_warnings=tuple(quality_warnings),
        needs_privacy_review=needs_privacy_review,
        fingerprint=a2b_base64(fingerprint),
        identity=_unpack_identity(json.loads(identity)) if identity else None,
    )


def pack_circle(circle: Circle | None) -> list[float] | None:
    """Return [x, y, radius] as floats, or None."""
    return None if circle is None else [float(circle.x), float(circle.y), float(circle.radius)]


def _parse_label_fields(lines: Sequence[bytes]) -> list[list[Any]]:
    labels: list[list[Any]] = json.loads(
        b"[" + b",".join([line.partition(b"\t")[0] for line in lines]) + b"]"
    )
    return labels


def _get_hashable_terms(optional_fields: dict[str, Any]) -> Hashable:
    return tuple([item for item in optional_fields.items() if item[0] != "finding_id"])


def _encode_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def _pack_diagnosis(diagnosis: Diagnosis) -> list[Any]:
    lesions = [_pack_lesion(lesion) for lesion in diagnosis.lesions]
    return [lesions, diagnosis.normal, diagnosis.density, diagnosis.note, dict(diagnosis.details)]


def _pack_lesion(lesion: Lesion) -> list[Any]:
    optional_fields = {
        key: value for key, value in schema.get_optional_lesion_fields(lesion).items() if value
    }
    packed = [pack_circle(lesion.circle), lesion.finding, lesion.pathology, dict(lesion.details)]
    return [*packed, optional_fields] if optional_fields else packed


def _pack_version(version: LabelVersion) -> list[Any]:
    labels = version.labels
    replacement = [version.replaced_at, version.replaced_by]
    return [_pack_diagnosis(labels.diagnosis), labels.title, sorted(labels.edited_fields), *replacement]


def _unpack_version(
    diagnosis: list[Any], title: str, edited_fields: list[str], *replacement: Any
) -> LabelVersion:
    return LabelVersion(
        CaseLabels(_unpack_diagnosis(*diagnosis), title, frozenset(edited_fields)), *replacement
    )


def _pack_identity(identity: HashedIdentity) -> list[Any]:
    header = identity.header_identity
    header_fields = [
        header.ids,
        sorted(header.name_words),
        header.birth_date,
        header.person,
        header.study_uid,
    ]
    return [identity.source_ids, *header_fields]


def _unpack_identity(fields: list[Any]) -> HashedIdentity:
    source_ids, ids, name_words, *other_fields = fields
    header_identity = PatientIdentity(
        tuple([PatientId(*values) for values in ids]), frozenset(name_words), *other_fields
    )
    return HashedIdentity(header_identity, tuple([SourcePatientId(*values) for values in source_ids]))


def _build_fast_constructor[**Fields, Value](cls: Callable[Fields, Value]) -> Callable[Fields, Value]:
    """Return a constructor of the frozen dataclass `cls` that is faster than its `__init__`.

    It takes positional arguments only. Omitted trailing fields must have plain defaults.
    """
    names = [field.name for field in get_dataclass_fields(cast(Any, cls))]

    def construct(*values: object) -> object:
        instance = object.__new__(cast(Any, cls))
        object.__setattr__(instance, "__dict__", dict(zip(names, values)))  # noqa: B905
        return instance

    return cast(Callable[Fields, Value], construct)


_build_case = _build_fast_constructor(Case)
_build_lesion = _build_fast_constructor(Lesion)
_build_diagnosis = _build_fast_constructor(Diagnosis)
_build_circle = _build_fast_constructor(Circle)


def _unpack_lesion(fields: list[Any]) -> Lesion:
    circle, finding, pathology, details = fields[0] and _build_circle(*fields[0]), *fields[1:4]
    if len(fields) == 4:
        return _build_lesion(circle, finding, pathology, details)
    required = {"circle": circle, "finding": finding, "pathology": pathology, "details": details}
    return schema.build_lesion(required | fields[4])


def _unpack_diagnosis(
    lesions: list[Any], normal: bool, density: str | None, note: str, details: Any
) -> Diagnosis:
    return _build_diagnosis(
        tuple([_unpack_lesion(fields) for fields in lesions]), normal, density, note, details
    )


def _unpack_case(fields: list[Any]) -> Case:
    digest, name, patient, source, side, view, synthetic, aliases = fields[:8]
    diagnosis = _unpack_diagnosis(*fields[8:13])
    return _build_case(
        digest, name, patient, source, diagnosis, side, view, synthetic, tuple(aliases), *fields[13:]
    )
