"""The standard display orientation: chest wall toward the screen's center, head or axilla at the top."""

from collections.abc import Sequence
from dataclasses import replace

from mammoview.values.geometry import Orientation
from mammoview.values.image import Laterality, Mammogram

CRANIOCAUDAL_VIEWS = {"CC", "XCC", "XCCL", "XCCM", "FB"}

# Keyed by the value of the TIFF and Exif Orientation tag.
EXIF_ORIENTATIONS = {
    2: Orientation(flip_columns=True),
    3: Orientation(flip_rows=True, flip_columns=True),
    4: Orientation(flip_rows=True),
    5: Orientation(transpose=True),
    6: Orientation(transpose=True, flip_columns=True),
    7: Orientation(transpose=True, flip_rows=True, flip_columns=True),
    8: Orientation(transpose=True, flip_rows=True),
}


def mirror_orientation(orientation: Orientation) -> Orientation:
    """Return `orientation` followed by a horizontal flip."""
    return replace(orientation, flip_columns=not orientation.flip_columns)


def get_display_orientation(mammogram: Mammogram) -> Orientation:
    """Return the mapping from the stored grid to the screen, which also undoes a mirrored scan."""
    return mirror_orientation(mammogram.orientation) if mammogram.header.mirrored else mammogram.orientation


def compute_standard_orientation(
    directions: Sequence[str], side: Laterality | None, view: str | None
) -> Orientation | None:
    r"""Return the mapping to LCC A\R, RCC P\L, LMLO A\F or RMLO P\F, or None if `directions` is ambiguous.

    `directions` is DICOM's Patient Orientation: the row direction, then the column direction, as letters
    from the strongest component to the weakest.
    """
    if len(directions) != 2 or not all(directions):
        return None
    row_direction, column_direction = directions
    if (row_direction[0] in "AP") == (column_direction[0] in "AP"):
        return None
    transpose = column_direction[0] in "AP"
    if transpose:
        row_direction, column_direction = column_direction, row_direction
    is_mediolateral = "L" in column_direction or "R" in column_direction
    if is_mediolateral and (view in CRANIOCAUDAL_VIEWS or not {"H", "F"} & set(column_direction)):
        # The lateral side of the breast is displayed at the top.
        flip_rows = side is not None and side in column_direction
    else:
        flip_rows = "H" in column_direction
    return Orientation(
        transpose, flip_rows, flip_columns=(side, row_direction[0]) in {("L", "P"), ("R", "A")}
    )


def cosines_to_letters(cosines: Sequence[float]) -> str:
    """Convert direction cosines in the DICOM patient coordinate system to Patient Orientation letters."""
    components = sorted(
        zip(cosines, ("RL", "AP", "FH"), strict=True), key=lambda component: -abs(component[0])
    )
    return "".join(letters[cosine > 0] for cosine, letters in components if abs(cosine) > 0.2)
