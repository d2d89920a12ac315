"""The order of a download, which keeps the classes of a partial library balanced."""

import hashlib
from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from mammoview.sources.biopsy import is_unbiopsied
from mammoview.sources.cbis.descriptions import ImageDescription
from mammoview.values.cases import Lesion

_LesionClass = tuple[bool, bool]
"""(is malignant, is calcification)."""


def order_by_class(images: Iterable[ImageDescription]) -> list[ImageDescription]:
    """Return `images` patient by patient, always continuing with the class that has the fewest lesions.

    A patient's class is that of her most severe lesion. Patients without a biopsy come last.
    """
    images_by_patient = defaultdict(list)
    for image in images:
        images_by_patient[image.patient].append(image)
    queues: dict[tuple[bool, _LesionClass], deque[str]] = defaultdict(deque)
    # Consecutive ids share a hospital and scanner, so shuffle them deterministically by hash.
    for patient in sorted(images_by_patient, key=lambda name: hashlib.sha256(name.encode()).digest()):
        index_lesion = max(
            _list_lesions(images_by_patient[patient]),
            key=lambda lesion: (not is_unbiopsied(lesion), _classify_lesion(lesion)),
        )
        queues[is_unbiopsied(index_lesion), _classify_lesion(index_lesion)].append(patient)
    lesion_counts: Counter[_LesionClass] = Counter()
    ordered_images = []
    while remaining_keys := [key for key, queue in queues.items() if queue]:
        next_key = min(remaining_keys, key=lambda key: (key[0], lesion_counts[key[1]], key))
        patient_images = images_by_patient[queues[next_key].popleft()]
        lesion_counts.update(map(_classify_lesion, _list_lesions(patient_images)))
        ordered_images += patient_images
    return ordered_images


def _list_lesions(images: list[ImageDescription]) -> list[Lesion]:
    return [description.lesion for image in images for description in image.lesions]


def _classify_lesion(lesion: Lesion) -> _LesionClass:
    return lesion.pathology == "malignant", lesion.finding == "calcification"
