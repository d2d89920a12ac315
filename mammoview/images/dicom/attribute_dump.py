"""Format every attribute of a dataset as text."""

from collections.abc import Iterator

from pydicom.datadict import dictionary_description, dictionary_has_tag
from pydicom.dataset import Dataset

from mammoview.images.dicom.attributes import get_values
from mammoview.values.image import HeaderAttribute

MAX_VALUE_LENGTH = 200
_MAX_VALUE_COUNT = 16
# Groups for acquisition, image presentation, views and overlays. Only their numeric and coded VRs are
# technical.
_TECHNICAL_GROUPS = {0x0018, 0x0028, 0x0054, 0x2050, 0x5200, 0x6000}
_TECHNICAL_VRS = {"CS", "DS", "FD", "FL", "IS", "SL", "SQ", "SS", "UL", "US"}


def iter_attributes(dataset: Dataset, depth: int = 0) -> Iterator[HeaderAttribute]:
    """Yield the attributes in tag order. The items of a sequence follow it, at `depth + 1`."""
    for tag in sorted(dataset.keys()):
        values = get_values(dataset, tag)
        name = dictionary_description(tag) if dictionary_has_tag(tag) else "Private"
        if values:
            name = dataset[tag].name
        is_technical = tag.group in _TECHNICAL_GROUPS and (not values or dataset[tag].VR in _TECHNICAL_VRS)
        items = [value for value in values if isinstance(value, Dataset)]
        text = f"{len(items)} item{'s' * (len(items) > 1)}" if items else _format_values(values)
        yield HeaderAttribute(str(tag), name, text, depth, is_technical)
        for item in items:
            yield from iter_attributes(item, depth + 1)


def _format_values(values: list[object]) -> str:
    texts = [
        f"{len(value)} bytes" if isinstance(value, bytes) else str(value)
        for value in values[:_MAX_VALUE_COUNT]
    ]
    line = " ".join("\\".join(texts).split())
    return line[:MAX_VALUE_LENGTH] + "…" * (len(line) > MAX_VALUE_LENGTH or len(values) > _MAX_VALUE_COUNT)
