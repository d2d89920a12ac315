"""Reading of a complete or partial copy of mini-MIAS, from an archive or a directory."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from mammoview.errors import ImageError, SourceError
from mammoview.images import readers
from mammoview.sources.entries import SourceEntries, build_change_token, get_file_change_token
from mammoview.sources.mias import archives
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.cases import Diagnosis, Lesion, Pathology, SourceEntry
from mammoview.values.geometry import Circle
from mammoview.values.image import Mammogram

SOURCE_NAME = "mini-MIAS"
ATTRIBUTION = (
    "J. Suckling et al. (1994), The Mammographic Image Analysis Society Digital Mammogram Database. "
    "Truth data by C. R. M. Boggis and I. Hutt. For research use only."
)
IMAGE_SIZE = 1024
SPACING_MM = 0.2

DENSITY_CODES = {"F": "fatty", "G": "glandular", "D": "dense"}
FINDING_CODES = {
    "CALC": "calcification",
    "CIRC": "circumscribed",
    "SPIC": "spiculated",
    "MISC": "ill-defined",
    "ARCH": "distortion",
    "ASYM": "asymmetry",
}
MASS_MARGINS = {"circumscribed": "circumscribed", "spiculated": "spiculated", "ill-defined": "indistinct"}
"""The BI-RADS margin of each finding that is a mass."""
_SEVERITY_CODES: dict[str, Pathology] = {"B": "benign", "M": "malignant"}

_INFO_FILE_NAME = "info.txt"
_IMAGE_NAME_PATTERN = re.compile(r"mdb[0-9]{3}\.(pgm|png|tiff?|jpe?g)", re.IGNORECASE)
_INFO_ROW_PATTERN = re.compile(
    rf"(MDB[0-9]{{3}}) ([FGD]) (?:NORM|({'|'.join(FINDING_CODES)}) ([BM])"
    r"(?: ([0-9]{1,4}) ([0-9]{1,4}) ([0-9]{1,4})| \*?NOTE ?[0-9]\*?)?)"
)


class NoImagesError(SourceError):
    """The source contains no mini-MIAS images, so it may be of another kind."""


def read_entries(source: Path, *, progress: ProgressCallback = ignore_progress) -> SourceEntries:
    """Return the images at any depth in `source`, sorted by name, with their diagnoses from Info.txt.

    Raises NoImagesError if there are none, and SourceError if Info.txt is missing or inconsistent.
    """
    images: dict[str, tuple[str, Path | bytes]] = {}
    diagnoses: dict[str, Diagnosis] = {}
    for file_name, content in _iter_files(source, progress):
        if file_name.lower() == _INFO_FILE_NAME:
            for name, diagnosis in parse_info(_read_content(content).decode("utf-8-sig", "replace")).items():
                if diagnoses.setdefault(name, diagnosis) != diagnosis:
                    raise SourceError(f"{source.name} holds copies of Info.txt that disagree about {name}.")
        elif (name := file_name[:6].lower()) not in images or _is_original_format(
            file_name
        ) > _is_original_format(images[name][0]):
            images[name] = file_name, content
    if not images:
        raise NoImagesError(
            f"{source.name} holds no mini-MIAS images (mdb001.pgm to mdb322.pgm). "
            "For other images, choose a table of cases (.csv or .xlsx), or an unpacked copy of CBIS-DDSM "
            "or CDD-CESM."
        )
    if not diagnoses:
        raise SourceError(
            f"{source.name} holds no Info.txt with the images' diagnoses. Put mini-MIAS's beside them."
        )
    notes = [
        f"{name} has no row in Info.txt, so its diagnosis is unknown."
        for name in sorted(images.keys() - diagnoses)
    ]
    if missing_count := len(diagnoses.keys() - images):
        notes.append(f"{missing_count} of the {len(diagnoses)} images in Info.txt are not in {source.name}.")
    entries = (
        SourceEntry(
            name,
            partial(_read_image, file_name, content),
            diagnoses.get(name, Diagnosis()),
            SOURCE_NAME,
            public=True,
            change_token=_build_change_token(content),
            location=str(content) if isinstance(content, Path) else file_name,
            exam_id="screening",  # One exam per patient, who is identified by the image name.
        )
        for name, (file_name, content) in sorted(images.items())
    )
    return SourceEntries(tuple(entries), tuple(notes))


def parse_info(text: str) -> dict[str, Diagnosis]:
    """Parse Info.txt into diagnoses by image name, with circles in pixels from the top left.

    Lines that do not start with an image name are ignored. Raises SourceError for an invalid row.
    """
    diagnoses: dict[str, Diagnosis] = {}
    for line_number, line in enumerate(text.splitlines(), start=1):
        normalized_line = " ".join(line.upper().split())
        if not re.match(r"MDB[0-9]", normalized_line):
            continue
        if not (row := _INFO_ROW_PATTERN.fullmatch(normalized_line)):
            raise SourceError(f"Info.txt, line {line_number}: {line.strip()[:60]!r} is not a mini-MIAS row.")
        name, density, finding, severity, x, y, radius = row.groups()
        diagnosis = Diagnosis(normal=finding is None, density=DENSITY_CODES[density])
        previous = diagnoses.setdefault(name.lower(), diagnosis)
        if (previous.normal, previous.density) != (diagnosis.normal, diagnosis.density):
            raise SourceError(
                f"Info.txt, line {line_number}: it contradicts an earlier row for {name.lower()}."
            )
        if finding:
            if x and max(int(x), int(y)) >= IMAGE_SIZE:
                raise SourceError(
                    f"Info.txt, line {line_number}: the lesion at ({x}, {y}) lies outside the image."
                )
            # Info.txt measures y from the bottom of the image.
            circle = Circle(int(x), IMAGE_SIZE - 1 - int(y), int(radius)) if x else None
            margin = MASS_MARGINS.get(FINDING_CODES[finding])
            lesion = Lesion(circle, FINDING_CODES[finding], _SEVERITY_CODES[severity], mass_margin=margin)
            if lesion not in previous.lesions:
                diagnoses[name.lower()] = replace(previous, lesions=(*previous.lesions, lesion))
    return diagnoses


def _iter_files(source: Path, progress: ProgressCallback) -> Iterator[tuple[str, Path | bytes]]:
    if not source.is_dir():
        yield from archives.read_archive_files(source, _is_dataset_file, progress=progress)
        return
    for path in source.resolve().rglob("*"):
        progress("Looking for images", 0, 0)
        if _is_dataset_file(path.name) and not path.is_dir():
            yield path.name, path


def _is_dataset_file(file_name: str) -> bool:
    return file_name.lower() == _INFO_FILE_NAME or bool(_IMAGE_NAME_PATTERN.fullmatch(file_name))


def _is_original_format(file_name: str) -> bool:
    return file_name.lower().endswith(".pgm")


def _read_content(content: Path | bytes) -> bytes:
    return content.read_bytes() if isinstance(content, Path) else content


def _build_change_token(content: Path | bytes) -> str:
    if isinstance(content, bytes):
        return build_change_token(len(content), zlib.crc32(content))
    return build_change_token(str(content), get_file_change_token(content.stat())) if content.exists() else ""


def _read_image(file_name: str, content: Path | bytes) -> Mammogram:
    image = (
        readers.read_mammogram(content)
        if isinstance(content, Path)
        else readers.decode_mammogram(content, file_name)
    )
    if image.pixels.shape != (IMAGE_SIZE, IMAGE_SIZE):
        raise ImageError(
            f"it is not {IMAGE_SIZE} x {IMAGE_SIZE} pixels, so the positions in Info.txt do not apply"
        )
    return replace(image, header=replace(image.header, spacing_mm=SPACING_MM))
