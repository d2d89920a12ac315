"""Adding, editing and removing individual cases. An open `Library` must be reopened to see the changes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mammoview.errors import LibraryError
from mammoview.library import analysis, privacy
from mammoview.library.build_report import BuildReport
from mammoview.library.exam_import import ExamImage, add_exam
from mammoview.library.labels import history, merging
from mammoview.library.patients.fingerprints import compute_fingerprint
from mammoview.segmentation.masks import apply_mask
from mammoview.store import CaseProvenance, CaseRecord, LibraryWriter, pack_anatomy
from mammoview.store.provenance import CaseLabels, ChangeKind
from mammoview.values import Mask
from mammoview.values.cases import Case, Diagnosis
from mammoview.values.image import Mammogram, WorkingImage
from mammoview.values.segmentation import Anatomy


class EditConflictError(LibraryError):
    """A field was changed both by an edit and, since the edit's base was read, in the library."""

    def __init__(self, conflicts: Sequence[str], resolve: Callable[[bool], object]) -> None:
        super().__init__(f"The case was changed elsewhere: {'; '.join(conflicts)}. Nothing was saved.")
        self.conflicts = tuple(conflicts)
        self.resolve = resolve
        """Save the edit, resolving conflicts to its values (True) or to the library's (False)."""


def add_image(
    path: Path,
    image: WorkingImage,
    anatomy: Anatomy,
    diagnosis: Diagnosis,
    *,
    mammogram: Mammogram | None = None,
    source: str = privacy.LOCAL_SOURCE_NAME,
    amend: bool = False,
) -> BuildReport:
    """Add a single image to the library at `path`. See `add_exam`."""
    return add_exam(path, [ExamImage(image, mammogram, diagnosis, anatomy)], source=source, amend=amend)


def update_labels(
    path: Path, digest: str, diagnosis: Diagnosis, *, title: str | None = None, base: Case | None = None
) -> Case:
    """Set a case's labels, and its title if given, and return the case. Builds preserve the edit.

    `base` is the case that `diagnosis` and `title` were derived from. Only fields that differ from it are
    applied, and EditConflictError is raised if one of them has also changed in the library. Without `base`,
    all labels are replaced. A new density propagates to the whole exam, and a lesion's new diagnosis to its
    other views. If circles change, the case's features are recomputed on next use.
    """
    with LibraryWriter.open(path) as writer:
        old, provenance = _require_case(writer, digest)
        if base:
            diagnosis, title = _rebase_edit(path, base, diagnosis, title, old)
        _validate_lesion_positions(writer, diagnosis, old)
        scrubber = privacy.create_case_scrubber(old, provenance, writer.compute_pseudonym)
        title = old.title if title is None else scrubber.scrub_text(title.strip())
        labels = merging.apply_user_edit(
            history.get_case_labels(old, provenance), scrubber.scrub_diagnosis(diagnosis), title
        )
        return _write_labels(writer, old, provenance, labels, "edit")


def undo_label_change(path: Path, digest: str) -> Case:
    """Revert a case's last label change and return the case. Repeated calls go further back.

    The reverted labels are added to the history.
    """
    with LibraryWriter.open(path) as writer:
        old, provenance = _require_case(writer, digest)
        undoable_indices = [
            i for i, version in enumerate(provenance.history) if version.replaced_by != "undo"
        ]
        if not undoable_indices:
            raise LibraryError(f"{old.caption} has no change to undo.")
        previous = provenance.history[undoable_indices[-1]]
        provenance = replace(
            provenance,
            history=provenance.history[: undoable_indices[-1]]
            + provenance.history[undoable_indices[-1] + 1 :],
        )
        labels = previous.labels
        if previous.replaced_by == "build":  # Record it as an edit, so that no build repeats the change.
            labels = merging.apply_user_edit(
                history.get_case_labels(old, provenance), labels.diagnosis, labels.title
            )
        return _write_labels(writer, old, provenance, labels, "undo")


def restore_label_version(path: Path, digest: str, version_index: int | None) -> Case:
    """Restore version `version_index` of `CaseProvenance.history`, and return the case.

    If `version_index` is None, discard all edits and restore the latest source labels.
    """
    with LibraryWriter.open(path) as writer:
        old, provenance = _require_case(writer, digest)
        if version_index is None:
            if provenance.source_diagnosis is None or provenance.source_diagnosis == Diagnosis():
                raise LibraryError(f"No source's labels are known for {old.caption}. Build from one first.")
            labels = CaseLabels(provenance.source_diagnosis, old.title, provenance.edited_fields & {"title"})
        elif 0 <= version_index < len(provenance.history):
            previous = provenance.history[version_index].labels
            labels = merging.apply_user_edit(
                history.get_case_labels(old, provenance), previous.diagnosis, previous.title
            )
        else:
            raise LibraryError(
                f"The requested version does not exist: {old.caption} has "
                f"{len(provenance.history)} earlier versions."
            )
        return _write_labels(writer, old, provenance, labels, "edit")


def clear_label_history(path: Path, digest: str) -> None:
    """Delete a case's label history and its source's note, for example to remove patient data."""
    with LibraryWriter.open(path) as writer:
        case, provenance = _require_case(writer, digest)
        source_diagnosis = provenance.source_diagnosis and replace(
            provenance.source_diagnosis, note=case.diagnosis.note
        )
        edited_fields = provenance.edited_fields | (
            {"note"} if source_diagnosis != provenance.source_diagnosis else set()
        )
        writer.write_records(
            [
                CaseRecord(
                    case,
                    provenance=replace(
                        provenance, history=(), source_diagnosis=source_diagnosis, edited_fields=edited_fields
                    ),
                )
            ]
        )


def save_outlines(path: Path, digest: str, anatomy: Anatomy, *, base: Anatomy | None = None) -> None:
    """Save outlines that were corrected on the library's copy of an image. Builds preserve them.

    Pixels outside the new breast outline are blanked irreversibly, except those of annotated lesions. `base`
    has the stored outlines that `anatomy` was derived from, and only differences from it are applied.
    EditConflictError is raised if that would overwrite a correction that `base` does not have.
    """
    with LibraryWriter.open(path) as writer:
        case, provenance = _require_case(writer, digest)
        if case.extent == "crop":
            raise LibraryError(f"{case.caption} is a crop, which has no outlines to correct.")
        stored = writer.read_anatomy(digest)
        if anatomy.breast.shape != stored.breast.shape:
            raise LibraryError(
                f"The outlines have shape {anatomy.breast.shape}, but the case has {stored.breast.shape}. "
                "Open the case from its library."
            )
        if base or provenance.has_manual_outline:
            anatomy = _rebase_outlines(path, digest, base, anatomy, stored)
        breast = anatomy.breast & stored.breast
        if not breast.any():
            raise LibraryError("These outlines leave no breast. The case was not changed.")
        implant = (
            None
            if anatomy.implant is None or not (anatomy.implant & breast).any()
            else anatomy.implant & breast
        )
        pixels = apply_mask(stored.pixels, breast)
        corrected = Anatomy(pixels, breast, anatomy.pectoral & breast, anatomy.chest_wall, implant)
        corrected, _ = analysis.expand_breast_to_lesions(corrected, stored.pixels, case.diagnosis)
        is_narrower = bool((stored.breast & ~corrected.breast).any())
        tiles = writer.read_masked_tiles(digest, corrected.breast) if is_narrower else None
        provenance = replace(
            provenance,
            has_manual_outline=True,
            quality_warnings=(),
            fingerprint=compute_fingerprint(corrected),
        )
        writer.write_records([CaseRecord(case, pack_anatomy(corrected), provenance=provenance, tiles=tiles)])


def remove_cases(path: Path, digests: Iterable[str]) -> None:
    """Remove cases with their pixels, labels and features. Digests that the library lacks are ignored.

    Later builds skip these images, and any patient who is left without a case.
    """
    with LibraryWriter.open(path) as writer:
        writer.remove_cases(digests)


def _rebase_edit(
    path: Path, base: Case, diagnosis: Diagnosis, title: str | None, current: Case
) -> tuple[Diagnosis, str | None]:
    """Return the diagnosis of `current` with the edit applied, and its new title if that changes."""
    edit = CaseLabels(diagnosis, base.title if title is None else title)

    def merge(prefer_edit: bool) -> tuple[CaseLabels, list[str]]:
        base_labels, current_labels = (CaseLabels(case.diagnosis, case.title) for case in (base, current))
        return merging.merge_concurrent_edit(base_labels, edit, current_labels, prefer_edit=prefer_edit)

    def resolve(prefer_edit: bool) -> Case:
        labels, _ = merge(prefer_edit)
        return update_labels(path, current.digest, labels.diagnosis, title=labels.title, base=current)

    merged, conflicts = merge(prefer_edit=True)
    if conflicts:
        raise EditConflictError(conflicts, resolve)
    return merged.diagnosis, None if merged.title == current.title else merged.title


def _rebase_outlines(
    path: Path, digest: str, base: Anatomy | None, edit: Anatomy, current: Anatomy
) -> Anatomy:
    """Return `current` with the changes from `base` to `edit`. Without `base`, any difference conflicts."""
    # Narrowing the breast is irreversible and commutative, so it never conflicts.
    breast = current.breast & (edit.breast | ~base.breast if base else edit.breast)
    compared = breast & edit.breast & (base or edit).breast

    def get_masks(anatomy: Anatomy) -> dict[str, Mask]:
        implant = np.zeros_like(breast) if anatomy.implant is None else anatomy.implant
        return {"pectoral muscle": anatomy.pectoral, "implant": implant}

    def find_changes(first: Anatomy | None, second: Anatomy) -> set[str]:
        masks = get_masks(second)
        return {
            name for name in masks if not first or (get_masks(first)[name] != masks[name])[compared].any()
        }

    changed = find_changes(base, edit) & find_changes(current, edit)
    disputed = changed & find_changes(base, current)

    def merge(prefer_edit: bool) -> Anatomy:
        applied = changed if prefer_edit else changed - disputed
        pectoral, implant = (
            get_masks(edit if name in applied else current)[name] for name in get_masks(edit)
        )
        chest_wall = current.chest_wall if base and edit.chest_wall == base.chest_wall else edit.chest_wall
        return Anatomy(current.pixels, breast, pectoral, chest_wall, implant)

    if disputed:
        conflicts = [
            f"the outline of the {name} was also corrected in the library" for name in sorted(disputed)
        ]
        raise EditConflictError(
            conflicts, lambda prefer_edit: save_outlines(path, digest, merge(prefer_edit), base=current)
        )
    return merge(prefer_edit=True)


def _require_case(writer: LibraryWriter, digest: str) -> tuple[Case, CaseProvenance]:
    if stored := writer.find_case(digest):
        return stored
    raise LibraryError("This case is no longer in the library")


def _write_labels(
    writer: LibraryWriter, old: Case, provenance: CaseProvenance, labels: CaseLabels, change: ChangeKind
) -> Case:
    """Write the new labels of a case, and propagate them to the other views of its exam."""
    case, provenance = history.relabel_case(old, provenance, labels, change)
    records = [CaseRecord(case, provenance=provenance)]
    for other, other_provenance in writer.list_exam_cases(case.exam):
        propagated = merging.propagate_edit_to_view(other.diagnosis, old.diagnosis, case.diagnosis)
        if other.digest != case.digest and propagated != other.diagnosis:
            other_labels = merging.apply_user_edit(
                history.get_case_labels(other, other_provenance), propagated, other.title
            )
            other, other_provenance = history.relabel_case(other, other_provenance, other_labels, "edit")
            records.append(CaseRecord(other, provenance=other_provenance))
    writer.write_records(records)
    return case


def _validate_lesion_positions(writer: LibraryWriter, diagnosis: Diagnosis, old: Case) -> None:
    """Raise LibraryError if a new circle is centered outside the breast, where no pixels are stored."""
    existing_circles = {lesion.circle for lesion in old.diagnosis.lesions}
    for lesion_number, lesion in enumerate(diagnosis.lesions, start=1):
        circle = lesion.circle
        if (
            circle
            and circle not in existing_circles
            and not analysis.is_on_breast(circle, writer.read_anatomy(old.digest).breast)
        ):
            raise LibraryError(
                f"Lesion {lesion_number} does not lie on the breast. The case was not changed."
            )
