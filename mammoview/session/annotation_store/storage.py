"""Storage of annotations in the user's data directory: one JSON file per image, named by content hash."""

import datetime
import hashlib
import json
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mammoview.errors import MammoviewError
from mammoview.images.stacks import read_frame
from mammoview.json_store import DamagedFileError, JsonStore, remove_temporary_files
from mammoview.session.annotation_store.image_edits import ImageEdits
from mammoview.session.annotation_store.merge import merge_edits
from mammoview.session.annotation_store.schema import (
    FORMAT_VERSION,
    AnnotationsDocument,
    decode_edits,
    encode_edits,
)
from mammoview.values.image import ImageHeader, Mammogram
from mammoview.values.merge import Resolution


@dataclass(frozen=True)
class SavedImageInfo:
    """A summary of one image's annotation file."""

    key: str
    modified_at: datetime.datetime
    summary: str
    path: Path | None
    """The image's path when it was last annotated."""


def compute_image_key(mammogram: Mammogram) -> str:
    """Return the SHA-256 hex digest that names the image's annotation file.

    It depends on content, since scanners reuse file names and files move. A stack is identified by its middle
    frame, since the outer ones may be empty. Changing the formula would orphan saved annotations.
    """
    header = mammogram.header
    if mammogram.frame_index != header.frame_count // 2:
        mammogram = read_frame(mammogram, header.frame_count // 2)
    pixels = np.ascontiguousarray(mammogram.pixels)
    # CRC-32 covers every pixel far faster than SHA-256, which would delay the first image.
    identifiers = [*pixels.shape, header.frame_count, header.instance_uid or "", zlib.crc32(pixels.data)]
    return hashlib.sha256(json.dumps(identifiers).encode() + pixels[::5, ::5].tobytes()).hexdigest()


class AnnotationStore:
    """Reads and writes `ImageEdits` by image key."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        remove_temporary_files(directory)

    def load_edits(self, image_key: str) -> ImageEdits | None:
        """Return the saved edits, or None. Raises `UnreadableFileError` for a damaged or newer file."""
        document = self._get_store(image_key).read()
        return decode_edits(document) if document else None

    def save_edits(
        self,
        image_key: str,
        base: ImageEdits,
        edits: ImageEdits,
        header: ImageHeader,
        resolution: Resolution | None = None,
    ) -> None:
        """Apply the changes from `base` to `edits` to the saved state. Raises `ConflictError`."""
        store = self._get_store(image_key)
        try:
            store.read()
        except DamagedFileError:
            base = ImageEdits()  # The damaged file is renamed, so the new one needs the whole state.

        def merge_document(document: AnnotationsDocument | None) -> AnnotationsDocument | None:
            saved = (
                decode_edits(document) if document else ImageEdits() if base.has_persistent_edits else base
            )
            merged = merge_edits(base, edits, saved, resolution)
            image_path = str(header.path) if header.path else None
            return encode_edits(merged, image_path) if merged.has_persistent_edits else None

        store.update(merge_document)

    def delete_edits(self, image_key: str) -> None:
        """Delete the image's annotation file, if it exists."""
        self._get_store(image_key).delete()

    def list_images(self) -> list[SavedImageInfo]:
        """Return a summary of each annotation file, most recently modified first."""
        images = []
        for file in self.directory.glob("[0-9a-f]*.json"):
            try:
                if (document := self._get_store(file.stem).read()) is None:
                    continue
                summary = _summarize_edits(decode_edits(document))
                path = Path(document.image_path) if document.image_path else None
            except MammoviewError, OSError:
                summary, path = "cannot be read", None
            modified_at = datetime.datetime.fromtimestamp(file.stat().st_mtime).astimezone()
            images.append(SavedImageInfo(file.stem, modified_at, summary, path))
        return sorted(images, key=lambda image: image.modified_at, reverse=True)

    def _get_store(self, image_key: str) -> JsonStore[AnnotationsDocument]:
        return JsonStore(self.directory / f"{image_key}.json", AnnotationsDocument, FORMAT_VERSION)


def _summarize_edits(edits: ImageEdits) -> str:
    annotation_count = len(edits.annotations)
    presence_by_label = {
        f"{annotation_count} annotation{'s' * (annotation_count != 1)}": annotation_count,
        "corrected outlines": ImageEdits(edits.settings).has_persistent_edits,
        "nipple": edits.nipple,
        "side and view": edits.side_and_view,
        "flipped": edits.orientation,
        "crop": edits.is_crop,
        "calibration": edits.spacing_mm,
    }
    return ", ".join(label for label, is_present in presence_by_label.items() if is_present)
