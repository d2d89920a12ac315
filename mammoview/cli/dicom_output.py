"""`query --dicom-out`: write results as a Secondary Capture and a Structured Report, without a display."""

import os
from pathlib import Path

from mammoview.export.dicom.results import write_dicom_results
from mammoview.export.dicom.structured_report import AnnotatedImage
from mammoview.export.dicom.study_reference import require_dicom_study
from mammoview.export.search_export import SearchExport
from mammoview.gui.system_libraries import check_system_libraries
from mammoview.images.lesion_crops import to_lesion_crop
from mammoview.images.readers import read_mammogram
from mammoview.session.search.gallery import Gallery
from mammoview.session.search.match_grouping import GalleryOptions, group_matches
from mammoview.session.search.thumbnails import GalleryThumbnails
from mammoview.values import ignore_progress
from mammoview.values.annotations import Annotation
from mammoview.values.geometry import Circle


def write_query_as_dicom(
    output_directory: Path, gallery: Gallery, region: Circle | None, *, is_user_selected: bool
) -> list[Path]:
    """Write `gallery` as new series of the query image's study and return the paths written.

    `region` is the query ROI in stored pixels. The report states whether it `is_user_selected` or automatic.
    """
    image = gallery.request.image
    require_dicom_study(image.header)
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    check_system_libraries()
    from mammoview.gui.secondary_capture import THUMBNAIL_SIZE_PX, render_page_offscreen

    grouped_matches = group_matches(
        gallery.result, GalleryOptions(), gallery.library_set.vocabulary.pathologies
    )
    mammogram = read_mammogram(image.header.file_paths[0])
    if image.header.extent == "crop":
        mammogram = to_lesion_crop(mammogram)
    thumbnails = GalleryThumbnails(gallery, mammogram, THUMBNAIL_SIZE_PX, is_exported=True)
    thumbnails.render_matches(grouped_matches.matches, ignore_progress)
    page = render_page_offscreen(
        SearchExport(gallery, grouped_matches, include_patient_details=False), thumbnails
    )
    annotations = []
    if region:
        # No radiologist has reviewed this ROI, so the report must not present it as a finding.
        origin = "chosen by the user" if is_user_selected else "suggested by mammoview"
        circle_annotation = Annotation.from_circle(region)
        annotations.append(
            Annotation(
                circle_annotation.kind, circle_annotation.points, f"Region that was looked up, {origin}"
            )
        )
    return write_dicom_results(output_directory, [AnnotatedImage(image.header, tuple(annotations))], [page])
