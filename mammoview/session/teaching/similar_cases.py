"""Search for cases similar to a learner's missed lesions. Imported on a worker."""

from collections.abc import Collection, Sequence
from itertools import chain, zip_longest

from mammoview import pipeline
from mammoview.errors import RegionError
from mammoview.library.case_loading import load_case
from mammoview.session.libraries.library_case import LibraryCase, select_exam_representatives
from mammoview.session.libraries.library_set import LibrarySet
from mammoview.values import ProgressCallback
from mammoview.values.cases import Lesion
from mammoview.values.search import Options
from mammoview.values.segmentation import SegmentationSettings


def find_similar_cases(
    library_set: LibrarySet,
    missed_lesions: Sequence[tuple[LibraryCase, Lesion]],
    excluded_exam_keys: Collection[object],
    case_count: int,
    progress: ProgressCallback,
) -> list[LibraryCase]:
    """Return exams with a lesion that are similar to `missed_lesions`, except `excluded_exam_keys`.

    The rankings are interleaved: the nearest exam to each missed lesion, then the second nearest, and so on.
    """
    rankings = []
    for searched_count, (missed_case, lesion) in enumerate(missed_lesions):
        progress("Looking for cases like the missed ones", searched_count, len(missed_lesions))
        loaded_case, circle = load_case(missed_case.library.store, missed_case.case.digest), lesion.circle
        segmentation, whole = loaded_case.segmentation, True
        if circle:
            try:
                settings = SegmentationSettings(seed=(circle.x, circle.y), radius=circle.radius)
                segmentation, whole = (
                    pipeline.segment_image(loaded_case.working_image, settings, segmentation),
                    False,
                )
            except RegionError:
                pass  # The circle is outside the breast mask, so search by the whole image.
        options = Options(whole=whole, k=case_count + len(excluded_exam_keys))
        result = library_set.combined_library.find_similar_cases(
            loaded_case.working_image, segmentation, options, progress=progress
        )
        matches = (match for group in result.by_diagnosis.values() for match in group)
        similar_cases = [
            LibraryCase(library_set.libraries[match.library], match.case)
            for match in sorted(matches, key=lambda match: match.distance)
            if match.pathology != "normal" and match.case.diagnosis.lesions
        ]
        rankings.append([match for match in similar_cases if match.exam_key not in excluded_exam_keys])
    return select_exam_representatives(filter(None, chain.from_iterable(zip_longest(*rankings))))
