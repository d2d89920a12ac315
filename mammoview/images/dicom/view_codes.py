"""Parse laterality, view position, view modifiers and patient orientation."""

from collections.abc import Iterator

from pydicom.dataset import Dataset

from mammoview.images.dicom.attributes import (
    get_code_string,
    get_numbers,
    get_string,
    get_strings,
    get_values,
    iter_frame_scopes,
)
from mammoview.images.orientation import compute_standard_orientation, cosines_to_letters
from mammoview.values.geometry import Orientation
from mammoview.values.image import Laterality

# PS3.16 CID 4014, by SNOMED CT and by the older SNOMED RT codes, retired ones included.
VIEW_CODES = {
    "CC": ("399162004", "R-10242"),
    "MLO": ("399368009", "R-10226"),
    "ML": ("399260004", "R-10224"),
    "LM": ("399352003", "R-10228"),
    "LMO": ("399099002", "R-10230"),
    "FB": ("399196006", "R-10244"),
    "SIO": ("399188001", "R-102D0"),
    "ISO": ("441555000", "R-40AAA"),
    "XCC": ("399265009", "R-102CF"),
    "XCCL": ("399192008", "R-1024A", "Y-X1770"),
    "XCCM": ("399101009", "R-1024B", "Y-X1771"),
    "SPECIMEN": ("127457009", "G-8310"),
}
LATERALITY_CODES: dict[str, Laterality] = {"L": "L", "LEFT": "L", "R": "R", "RIGHT": "R"}
# PS3.16 CID 4015, with the same coding schemes. Code Meaning varies by vendor and language.
MODIFIER_CODES = {
    "anterior compression": ("441752004", "P2-00161"),
    "axillary tail": ("399011000", "R-102D1"),
    "axillary tissue": ("442580003", "R-40AB2"),
    "cleavage": ("399161006", "R-102D2"),
    "implant displaced": ("399209000", "R-102D5"),
    "infra-mammary fold": ("442593008", "R-40ABE"),
    "magnification": ("399163009", "R-102D6"),
    "nipple in profile": ("442581004", "R-40AB3"),
    "rolled inferior": ("414493004", "R-102CA"),
    "rolled lateral": ("399197002", "R-102D3"),
    "rolled medial": ("399226006", "R-102D4"),
    "rolled superior": ("415670009", "R-102C9"),
    "spot compression": ("399055006", "R-102D7"),
    "tangential": ("399110001", "R-102C2"),
}
_VIEW_BY_CODE = {code: name for name, codes in VIEW_CODES.items() for code in codes}
_MODIFIER_BY_CODE = {code: name for name, codes in MODIFIER_CODES.items() for code in codes}


def read_laterality(dataset: Dataset, frame: int) -> Laterality | None:
    """Return the first stated of Image Laterality, Frame Laterality and Laterality, if it is left or
    right.
    """
    codes = [get_code_string(dataset, "ImageLaterality")]
    codes += [
        get_code_string(scope, "FrameLaterality")
        for scope in iter_frame_scopes(dataset, "FrameAnatomySequence", frame)
    ]
    codes.append(get_code_string(dataset, "Laterality"))
    return LATERALITY_CODES.get(next(filter(None, codes), ""))


def read_view_position(dataset: Dataset) -> str | None:
    """Return the view's abbreviation from the View Code Sequence, or else from View Position."""
    for item in get_values(dataset, "ViewCodeSequence"):
        if name := _VIEW_BY_CODE.get(get_code_string(item, "CodeValue")):
            return name
    position = get_code_string(dataset, "ViewPosition")
    # View markers put the side before the view, and ID, for implant displaced, after it.
    spellings = (position, position[1:] if position[:1] in LATERALITY_CODES else position)
    standard_views = (name for spelling in spellings if (name := spelling.removesuffix("ID")) in VIEW_CODES)
    return next(standard_views, position or None)


def read_view_modifiers(dataset: Dataset) -> set[str]:
    """Return the view modifiers, whether nested in the view code, beside it or at the top level."""
    view_codes = (get_code_string(item, "CodeValue") for item in get_values(dataset, "ViewCodeSequence"))
    modifiers = {_MODIFIER_BY_CODE[code] for code in view_codes if code in _MODIFIER_BY_CODE}
    for scope in (dataset, *get_values(dataset, "ViewCodeSequence")):
        modifiers.update(_iter_nested_modifiers(scope))
    if "SPOT" in get_code_string(dataset, "PaddleDescription"):
        modifiers.add("spot compression")
    if get_code_string(dataset, "ViewPosition").endswith(("CCID", "MLID", "MLOID")):
        modifiers.add("implant displaced")
    return modifiers - {""}


def _iter_nested_modifiers(scope: Dataset) -> Iterator[str]:
    for item in get_values(scope, "ViewModifierCodeSequence"):
        yield (
            _MODIFIER_BY_CODE.get(get_code_string(item, "CodeValue"))
            or get_string(item, "CodeMeaning").lower()
        )
        yield from _iter_nested_modifiers(item)


def read_orientation(
    dataset: Dataset, side: Laterality | None, view: str | None, frame: int
) -> Orientation | None:
    """Return the mapping to the standard orientation, or None if no patient orientation is stated."""
    stated_directions = [
        [direction.upper() for direction in get_strings(scope, "PatientOrientation")]
        for scope in iter_frame_scopes(dataset, "PatientOrientationInFrameSequence", frame)
    ]
    for scope in iter_frame_scopes(dataset, "PlaneOrientationSequence", frame):
        if len(cosines := get_numbers(scope, "ImageOrientationPatient")) == 6:
            stated_directions.append([cosines_to_letters(cosines[:3]), cosines_to_letters(cosines[3:])])
    return next(
        filter(
            None, (compute_standard_orientation(directions, side, view) for directions in stated_directions)
        ),
        None,
    )
