"""A user's confirmation that an image shows no patient details, whatever its header declares."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mammoview.values.cases import SourceEntry
from mammoview.values.image import Mammogram, WorkingImage


def mark_reviewed[Image: (Mammogram, WorkingImage)](image: Image) -> Image:
    """Return `image` without its declaration of burned-in text. Text that is found is still masked."""
    return replace(image, header=replace(image.header, declares_burned_in_text=False))


def mark_entry_reviewed(entry: SourceEntry) -> SourceEntry:
    """Return `entry` with `mark_reviewed` applied to the image that it reads."""
    return replace(entry, read_image=partial(_read_reviewed, entry.read_image))


def _read_reviewed(read: Callable[[], Mammogram]) -> Mammogram:
    return mark_reviewed(read())
