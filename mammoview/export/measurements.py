"""Text of the findings and ruler measurements on an exported page."""

from collections.abc import Sequence

from mammoview.export.scrubbing import ExportScrubber
from mammoview.session.annotations.findings import FindingInView
from mammoview.session.studies.analysis import OpenImage
from mammoview.values.annotations import AnnotationKind


def format_measurement_lines(
    findings: Sequence[FindingInView], open_images: Sequence[OpenImage], scrubber: ExportScrubber
) -> list[str]:
    """Return one line for each finding and each ruler, with identifiers removed by `scrubber`."""
    lines = [
        f"F{finding.number} {finding.open_image.mammogram.header.view_label}".strip()
        + ": "
        + "; ".join(filter(None, (scrubber.scrub_text(finding.description), finding.measurement_text)))
        for finding in findings
    ]
    for open_image in open_images:
        header = open_image.mammogram.header
        for annotation in open_image.history.current.annotations:
            if annotation.kind is AnnotationKind.RULER:
                length = annotation.compute_length_mm(header)
                length_text = "no calibration" if length is None else f"{length:.1f} mm"
                frame_text = f", frame {annotation.frame + 1}" if header.frame_count > 1 else ""
                lines.append(f"Ruler {header.view_label}".strip() + f": {length_text}{frame_text}")
    return lines
