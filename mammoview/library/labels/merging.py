"""Merging of source labels and user edits into a case's labels.

Edited fields are named "note", or "0.pathology" for a field of the first lesion.
"""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mammoview.deidentification.scrubbing import REDACTION_MARKER
from mammoview.errors import LibraryError
from mammoview.store import schema
from mammoview.store.provenance import CaseLabels
from mammoview.values.cases import Diagnosis, Lesion
from mammoview.values.geometry import Circle

_DETAIL_PREFIX = "details."
_FINDING_LEVEL_FIELDS = {"pathology", "high_risk", "histology", "category"}
"""Lesion fields that are shared by all views of one finding."""
_CIRCLE_TOLERANCE_PX = 1.0


def transform_circles(diagnosis: Diagnosis, transform: Callable[[Circle], Circle]) -> Diagnosis:
    """Return `diagnosis` with `transform` applied to each lesion circle."""
    lesions = (
        replace(lesion, circle=lesion.circle and transform(lesion.circle)) for lesion in diagnosis.lesions
    )
    return replace(diagnosis, lesions=tuple(lesions))


def amend_diagnosis(old: Diagnosis, new: Diagnosis) -> Diagnosis:
    """Return `old` updated with the fields that `new` sets. Other fields are unchanged.

    A new lesion updates an old lesion that contains its center or has no circle; otherwise it is appended.
    Raise LibraryError if a new lesion without a circle matches several old ones.
    """
    lesions = [] if new.normal else list(old.lesions)
    unmatched_indices = list(range(len(lesions)))
    for lesion in new.lesions:
        matching_indices = [
            i for i in unmatched_indices if _may_be_same_lesion(lesion.circle, lesions[i].circle)
        ]
        if len(matching_indices) > 1 and lesion.circle is None:
            raise LibraryError(
                f"The case has several lesions ({len(matching_indices)}). Specify one by its location."
            )
        if matching_indices:
            unmatched_indices.remove(matching_indices[0])
            cleared_fields = {"pathology": None} if lesion.high_risk else {}
            lesions[matching_indices[0]] = _from_flat_fields(
                Lesion,
                _flatten_fields(lesions[matching_indices[0]]) | cleared_fields | _flatten_fields(lesion),
            )
        else:
            lesions.append(lesion)
    normal = (new.normal or old.normal) and not lesions
    details = {**old.details, **new.details}
    return Diagnosis(tuple(lesions), normal, new.density or old.density, new.note or old.note, details)


def apply_user_edit(old: CaseLabels, diagnosis: Diagnosis, title: str) -> CaseLabels:
    """Return the labels after a user's edit, with the changed fields added to `edited_fields`."""
    edited_fields = {name for name in old.edited_fields if not name[0].isdecimal()}
    edited_fields |= _find_differing_fields(_flatten_fields(old.diagnosis), _flatten_fields(diagnosis))
    edited_fields |= {"title"} if title != old.title else set()
    old_indices = _pair_lesions(diagnosis.lesions, old.diagnosis.lesions)
    for i, lesion in enumerate(diagnosis.lesions):
        old_lesion = old.diagnosis.lesions[old_indices[i]] if i in old_indices else Lesion()
        names = _find_differing_fields(
            _flatten_fields(old_lesion), _flatten_fields(lesion)
        ) | _get_lesion_edited_fields(old.edited_fields, old_indices.get(i))
        edited_fields |= {f"{i}.{name}" for name in names}
    return CaseLabels(diagnosis, title, frozenset(edited_fields))


def propagate_edit_to_view(view: Diagnosis, old: Diagnosis, new: Diagnosis) -> Diagnosis:
    """Apply the edit from `old` to `new` to `view`, the diagnosis of another view of the same exam.

    Only the density and the finding-level fields of lesions with the same `finding_id` propagate.
    """
    old_fields = {item.finding_id: _flatten_fields(item) for item in old.lesions if item.finding_id}
    new_fields = {item.finding_id: _flatten_fields(item) for item in new.lesions if item.finding_id}
    lesions = list(view.lesions)
    for i, lesion in enumerate(lesions):
        if (finding_id := lesion.finding_id) and finding_id in old_fields and finding_id in new_fields:
            changed = (
                _find_differing_fields(old_fields[finding_id], new_fields[finding_id]) & _FINDING_LEVEL_FIELDS
            )
            lesions[i] = _from_flat_fields(
                Lesion, _flatten_fields(lesion) | {name: new_fields[finding_id].get(name) for name in changed}
            )
    density = (
        new.density if view.density in (None, old.density) and new.density != old.density else view.density
    )
    return replace(view, lesions=tuple(lesions), density=density)


def merge_source_labels(
    ours: CaseLabels, base: Diagnosis | None, theirs: Diagnosis, title: str
) -> tuple[CaseLabels, list[str]]:
    """Merge new source labels `theirs` into `ours` three-way, with manual edits taking precedence.

    `base` is the previous source diagnosis. If it is None, any difference is treated as a possible edit.
    Return the labels and a description of each source change that an edit overrides.
    """
    title = ours.title if "title" in ours.edited_fields else title or ours.title
    if not ours.edited_fields - {"title"} and ours.diagnosis == base:
        return CaseLabels(theirs, title, ours.edited_fields), []
    current = ours.diagnosis
    if base is None and "note" not in ours.edited_fields and _is_redacted_version(current.note, theirs.note):
        current = replace(current, note=theirs.note)  # The stored note is an over-scrubbed copy.
    elif base is None and _is_redacted_version(theirs.note, current.note):
        theirs = replace(theirs, note=current.note)  # Under-scrubbed: left to the privacy review.
    merge = _ThreeWayMerge([], reports_all_differences=base is None)
    base = base or _infer_absent_base(theirs)
    image_fields = merge.merge_fields(
        _flatten_fields(current), _flatten_fields(base), _flatten_fields(theirs), ours.edited_fields, ""
    )
    lesions = merge.merge_lesions(replace(ours, diagnosis=current), base, theirs)
    edited_fields = {name for name in ours.edited_fields if not name[0].isdecimal()}
    edited_fields |= {f"{i}.{name}" for i, (_, names) in enumerate(lesions) for name in names}
    image_fields["normal"] = bool(image_fields.get("normal")) and not lesions
    diagnosis = _from_flat_fields(
        Diagnosis, image_fields | {"lesions": tuple(lesion for lesion, _ in lesions)}
    )
    return CaseLabels(diagnosis, title, frozenset(edited_fields)), merge.conflicts


def merge_concurrent_edit(
    base: CaseLabels, edit: CaseLabels, current: CaseLabels, *, prefer_edit: bool
) -> tuple[CaseLabels, list[str]]:
    """Return `current` with the changes from `base` to `edit` applied, and a description of each conflict.

    A conflict is a field that `edit` and `current` changed to different values. `prefer_edit` settles it.
    """
    merge = _EditMerge(prefer_edit, [])
    base_fields, edit_fields, current_fields = (
        _flatten_fields(labels.diagnosis) | {"title": labels.title} for labels in (base, edit, current)
    )
    fields = merge.merge_fields(base_fields, edit_fields, current_fields, "")
    fields["lesions"] = merge.merge_lesions(*(labels.diagnosis.lesions for labels in (base, edit, current)))
    if fields.get("normal") and fields["lesions"]:
        normal_side, other_side = (
            ("yours", "the library") if edit.diagnosis.normal else ("the library", "yours")
        )
        merge.conflicts.append(f"the image is normal in {normal_side}, and has a lesion in {other_side}")
        preferred = (edit if prefer_edit else current).diagnosis
        fields |= {"normal": preferred.normal, "lesions": preferred.lesions}
    title = fields.pop("title")
    return CaseLabels(_from_flat_fields(Diagnosis, fields), title), merge.conflicts


@dataclass
class _EditMerge:
    """A three-way merge of two concurrent edits, which collects conflict descriptions."""

    prefer_edit: bool
    conflicts: list[str]

    def merge_fields(
        self, base: Mapping[str, Any], edit: Mapping[str, Any], current: Mapping[str, Any], prefix: str
    ) -> dict[str, Any]:
        merged = dict(current)
        disputed = _find_differing_fields(base, current) & _find_differing_fields(edit, current)
        for key in sorted(base.keys() | edit.keys()):
            if edit.get(key) == base.get(key):
                continue
            if key in disputed:
                self.conflicts.append(_describe_conflict(prefix, key, edit.get(key), current.get(key)))
            if key not in disputed or self.prefer_edit:
                merged[key] = edit.get(key, "")
        return merged

    def merge_lesions(
        self, base: Sequence[Lesion], edit: Sequence[Lesion], current: Sequence[Lesion]
    ) -> tuple[Lesion, ...]:
        if current == base:
            return tuple(edit)
        edit_indices, current_indices = _pair_versions(base, edit), _pair_versions(base, current)
        merged: list[Lesion | None] = list(current)
        for index, original in enumerate(base):
            edited = edit[edit_indices[index]] if index in edit_indices else None
            stored = current[current_indices[index]] if index in current_indices else None
            if edited in (original, stored):
                continue
            result = self._merge_lesion(original, edited, stored, f"lesion {index + 1}")
            if stored:
                merged[current_indices[index]] = result
            else:
                merged.append(result)
        added = [lesion for index, lesion in enumerate(edit) if index not in edit_indices.values()]
        added_elsewhere = [index for index in range(len(current)) if index not in current_indices.values()]
        counterparts = _pair_lesions(added, [current[index] for index in added_elsewhere])
        for index, lesion in enumerate(added):
            if index in counterparts:
                counterpart = added_elsewhere[counterparts[index]]
                merged[counterpart] = self._merge_lesion(
                    Lesion(), lesion, current[counterpart], f"lesion {counterpart + 1}"
                )
            else:
                merged.append(lesion)
        return tuple(filter(None, merged))

    def _merge_lesion(
        self, base: Lesion, edit: Lesion | None, current: Lesion | None, name: str
    ) -> Lesion | None:
        if current == base:
            return edit
        if not (edit and current):
            changes = ("deleted", "changed") if edit else ("changed", "deleted")
            self.conflicts.append(f"{name} was {changes[0]} in the library, and {changes[1]} in yours")
            return edit if self.prefer_edit else current
        # High-risk is a value of the pathology, and conflicts with any other.
        versions = (
            _flatten_fields(replace(lesion, high_risk=False))
            | ({"pathology": "high-risk"} if lesion.high_risk else {})
            for lesion in (base, edit, current)
        )
        base_fields, edit_fields, current_fields = versions
        fields = self.merge_fields(base_fields, edit_fields, current_fields, f"{name}'s ")
        if fields.get("pathology") == "high-risk":
            fields |= {"pathology": None, "high_risk": True}
        lesion: Lesion = _from_flat_fields(Lesion, fields)
        return lesion


def _pair_versions(base: Sequence[Lesion], changed: Sequence[Lesion]) -> dict[int, int]:
    """Return the index in `changed` of each lesion of `base` that it still has."""
    if [lesion.circle for lesion in base] == [lesion.circle for lesion in changed]:
        return {index: index for index in range(len(base))}
    return _pair_lesions(base, changed, pair_remaining=True)


def _describe_conflict(prefix: str, key: str, edited: object, stored: object) -> str:
    if key == "circle":
        return f"{prefix}location was also changed in the library"
    field = prefix + key.removeprefix(_DETAIL_PREFIX).replace("_", " ")
    stored, edited = (f'"{value}"' if value else "empty" for value in (stored, edited))
    return f"{field} is now {stored} in the library, and {edited} in yours"


@dataclass
class _ThreeWayMerge:
    """A three-way merge of source labels into edited labels, which collects conflict descriptions."""

    conflicts: list[str]
    reports_all_differences: bool

    def merge_fields(
        self,
        ours: Mapping[str, Any],
        base: Mapping[str, Any],
        theirs: Mapping[str, Any],
        edited_fields: Collection[str],
        prefix: str,
    ) -> dict[str, Any]:
        merged = dict(ours)
        differing, changed = _find_differing_fields(ours, theirs), _find_differing_fields(base, theirs)
        protected = _find_differing_fields(ours, base) | set(edited_fields)
        if "pathology" in protected & differing:
            protected |= {"histology", "high_risk"}  # These would contradict the user's diagnosis.
        for name in dict.fromkeys([*ours, *theirs]):
            if name not in differing:
                merged[name] = ours[name] if name in edited_fields else theirs[name]
            elif name in changed and name not in protected:
                merged[name] = theirs.get(name)
            elif name in theirs and (name in changed or self.reports_all_differences) and name != "normal":
                self.conflicts.append(_format_conflict(prefix, name, ours.get(name), theirs[name]))
        return merged

    def merge_lesions(
        self, labels: CaseLabels, base: Diagnosis, theirs: Diagnosis
    ) -> list[tuple[Lesion, set[str]]]:
        """Return the merged lesions, each with the names of its manually edited fields."""
        ours = labels.diagnosis.lesions
        base_indices = _pair_lesions(ours, base.lesions, pair_remaining=True)
        source_indices = _pair_lesions(base.lesions, theirs.lesions, pair_remaining=True)
        unmatched = [
            source_lesion
            for i, source_lesion in enumerate(theirs.lesions)
            if i not in source_indices.values()
        ]
        merged = []
        for i, lesion in enumerate(ours):
            edited_fields, prefix = _get_lesion_edited_fields(labels.edited_fields, i), f"lesion {i + 1}'s "
            base_fields = _flatten_fields(base.lesions[base_indices[i]]) if i in base_indices else {}
            updated = (
                theirs.lesions[source_indices[base_indices[i]]]
                if base_indices.get(i) in source_indices
                else None
            )
            if i not in base_indices and (counterpart := _pair_lesions([lesion], unmatched)):
                updated = unmatched.pop(counterpart[0])
            if updated:
                lesion = _from_flat_fields(
                    Lesion,
                    self.merge_fields(
                        _flatten_fields(lesion), base_fields, _flatten_fields(updated), edited_fields, prefix
                    ),
                )
            elif (
                i in base_indices
                and not edited_fields
                and not _find_differing_fields(_flatten_fields(lesion), base_fields)
            ):
                continue
            elif i in base_indices or self.reports_all_differences or (theirs.normal and not base.normal):
                self.conflicts.append(f"lesion {i + 1} stays, though the source does not have it")
            merged.append((lesion, edited_fields))
        deleted = [
            (base.lesions[i], theirs.lesions[j])
            for i, j in source_indices.items()
            if i not in base_indices.values()
        ]
        overridden = [
            new
            for old, new in deleted
            if self.reports_all_differences
            or _find_differing_fields(_flatten_fields(old), _flatten_fields(new))
        ]
        if labels.diagnosis.normal and ("normal" in labels.edited_fields or not base.normal):
            overridden, unmatched = overridden + unmatched, []
        self.conflicts += [
            f"the source's {source_lesion.pathology or 'unproven'} lesion stays out"
            for source_lesion in overridden
        ]
        return merged + [(source_lesion, set()) for source_lesion in unmatched]


def _format_conflict(prefix: str, name: str, ours: object, theirs: object) -> str:
    field = prefix + name.removeprefix(_DETAIL_PREFIX).replace("_", " ")
    if name in ("circle", "note", "finding_id", "high_risk"):
        return f"{field.replace('circle', 'location')} stays, though the source has another"
    return f"{field} stays {ours or 'unknown'}, though the source says {theirs}"


def _flatten_fields(labels: Diagnosis | Lesion) -> dict[str, Any]:
    """Return the fields that are set, by stored key, with each detail as a field of its own."""
    fields = (
        schema.get_lesion_fields(labels)
        if isinstance(labels, Lesion)
        else schema.get_diagnosis_fields(labels)
    )
    scalar_fields = {key: value for key, value in fields.items() if key not in ("lesions", "details")}
    details = {_DETAIL_PREFIX + heading: text for heading, text in labels.details.items()}
    return {name: value for name, value in (scalar_fields | details).items() if value}


def _from_flat_fields(kind: Any, values: Mapping[str, Any]) -> Any:
    """Return the `Lesion` or `Diagnosis`, as `kind` says, for the output of `_flatten_fields`."""
    fields = {name: value for name, value in values.items() if value}
    details = {
        name.removeprefix(_DETAIL_PREFIX): fields.pop(name)
        for name in list(fields)
        if name.startswith(_DETAIL_PREFIX)
    }
    if "pathology" in fields:
        fields.pop("high_risk", None)
    build = schema.build_lesion if kind is Lesion else schema.build_diagnosis
    return build(fields | {"details": details})


def _find_differing_fields(first: Mapping[str, Any], second: Mapping[str, Any]) -> set[str]:
    names = {name for name in first.keys() | second.keys() if first.get(name) != second.get(name)}
    a, b = first.get("circle"), second.get("circle")
    if a and b and math.dist((a.x, a.y, a.radius), (b.x, b.y, b.radius)) < _CIRCLE_TOLERANCE_PX:
        names.discard("circle")
    return names


def _get_lesion_edited_fields(edited_fields: Collection[str], lesion_index: int | None) -> set[str]:
    return {name.partition(".")[2] for name in edited_fields if name.startswith(f"{lesion_index}.")}


def _pair_lesions(
    first: Sequence[Lesion], second: Sequence[Lesion], *, pair_remaining: bool = False
) -> dict[int, int]:
    """Return a one-to-one map of indices from `first` to `second`, matching nearest circles first.

    With `pair_remaining`, unmatched lesions are paired in order if both sides have equally many.
    """

    def compute_cost(i: int, j: int) -> tuple[float, int]:
        a, b = first[i].circle, second[j].circle
        distance = (
            math.dist((a.x, a.y, a.radius), (b.x, b.y, b.radius)) if a and b else 0 if a == b else math.inf
        )
        return distance, len(_find_differing_fields(_flatten_fields(first[i]), _flatten_fields(second[j])))

    candidates = [
        (compute_cost(i, j), i, j)
        for i, a in enumerate(first)
        for j, b in enumerate(second)
        if _may_be_same_lesion(a.circle, b.circle) or _may_be_same_lesion(b.circle, a.circle)
    ]
    pairs: dict[int, int] = {}
    for _, i, j in sorted(candidates):
        if i not in pairs and j not in pairs.values():
            pairs[i] = j
    unpaired_first = [i for i in range(len(first)) if i not in pairs]
    unpaired_second = [j for j in range(len(second)) if j not in pairs.values()]
    return (
        pairs | dict(zip(unpaired_first, unpaired_second, strict=True))
        if pair_remaining and len(unpaired_first) == len(unpaired_second)
        else pairs
    )


def _may_be_same_lesion(new: Circle | None, old: Circle | None) -> bool:
    return new is None or old is None or math.dist((new.x, new.y), (old.x, old.y)) <= old.radius


def _infer_absent_base(diagnosis: Diagnosis) -> Diagnosis:
    """Return a merge base for a case whose previous source labels are absent.

    Such a case was stored without lexicon terms, and its details were not editable. The base omits both, so
    that the merge adds them.
    """
    lesions = tuple(Lesion(lesion.circle, lesion.finding, lesion.pathology) for lesion in diagnosis.lesions)
    return replace(diagnosis, lesions=lesions, details={})


def _is_redacted_version(scrubbed: str, note: str) -> bool:
    """Return whether `scrubbed` is `note` with one to four substrings replaced by the redaction marker."""
    pieces = scrubbed.split(REDACTION_MARKER)
    return 1 < len(pieces) < 6 and bool(re.fullmatch(".+".join(map(re.escape, pieces)), note, re.DOTALL))
