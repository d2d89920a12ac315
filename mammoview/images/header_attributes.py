"""List and filter a file's header attributes for display."""

from collections.abc import Sequence

from mammoview.images.readers import open_file, translate_decoder_errors
from mammoview.values.image import HeaderAttribute, ImageHeader


def read_header_attributes(header: ImageHeader, frame: int = 0) -> list[HeaderAttribute]:
    """Return every attribute of a DICOM file, or the size, view and spacing of any other image."""
    if header.is_dicom and header.path:
        from mammoview.images.dicom.attribute_dump import iter_attributes
        from mammoview.images.dicom.attributes import read_dataset

        with (
            translate_decoder_errors(),
            open_file(header.file_paths[frame if header.slice_headers else 0]) as stream,
        ):
            dataset = read_dataset(stream)
            return [*iter_attributes(dataset.file_meta), *iter_attributes(dataset)]
    rows, columns = header.shape or (None, None)
    spacing_text = header.spacing_mm and f"{header.spacing_mm:g} mm, {header.spacing_calibration}"
    values_by_name = {
        "Rows": rows,
        "Columns": columns,
        "Frames": header.frame_count,
        "View": header.view_label,
        "Pixel size": spacing_text,
    }
    return [
        HeaderAttribute("", name, str(value), is_technical=True)
        for name, value in values_by_name.items()
        if value
    ]


def filter_attributes(
    attributes: Sequence[HeaderAttribute], search_text: str, *, patient_details: bool = True
) -> list[HeaderAttribute]:
    """Return the attributes whose tag, name or value contain every word of `search_text`, ignoring case."""
    words = search_text.casefold().split()

    def matches_search(attribute: HeaderAttribute) -> bool:
        # Also match tags and names without separators: 00280030, PixelSpacing.
        compact_names = attribute.tag.replace(",", ""), attribute.name.replace(" ", "")
        line = " ".join((attribute.tag, attribute.name, attribute.value, *compact_names))
        return all(word in line.casefold() for word in words)

    return [
        attribute
        for attribute in attributes
        if (patient_details or attribute.is_technical) and matches_search(attribute)
    ]
