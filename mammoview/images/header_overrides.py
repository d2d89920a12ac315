"""Metadata from a table or an API call, which takes precedence over an image's header."""

from dataclasses import dataclass, replace

from mammoview.images.lesion_crops import to_lesion_crop
from mammoview.images.orientation_inference import set_side_and_view
from mammoview.values.image import Extent, Laterality, Mammogram


@dataclass(frozen=True, slots=True)
class HeaderOverrides:
    """Replacements for header fields. None keeps the header's value."""

    side: Laterality | None = None
    view: str | None = None
    spacing_mm: float | None = None
    extent: Extent | None = None

    def apply_to_mammogram(self, mammogram: Mammogram) -> Mammogram:
        """Return `mammogram` with these values, reoriented if a whole image's side or view changes."""
        if self.extent == "crop":
            mammogram = to_lesion_crop(mammogram)
        header = mammogram.header
        mammogram = set_side_and_view(mammogram, self.side or header.side, self.view or header.view)
        if self.spacing_mm in (None, header.spacing_mm):
            return mammogram
        header = replace(
            mammogram.header,
            spacing_mm=self.spacing_mm,
            row_spacing_mm=None,
            assumed_spacing_mm=None,
            spacing_calibration="from the table of cases",
        )
        return replace(mammogram, header=header)
