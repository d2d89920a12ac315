"""The retrieval order of a study's instances: 2D views first, tomosynthesis stacks last."""

import re
from collections import defaultdict
from dataclasses import dataclass
from enum import IntEnum

from pydicom.dataset import Dataset
from pydicom.uid import UID

from mammoview.images.dicom.attributes import get_code_string, get_number, get_string
from mammoview.pacs.client import FindResult, PacsClient, QueryLevel, RetrieveBatch, is_uid
from mammoview.pacs.errors import RequestRefusedError

_SERIES_KEYS = ("SeriesInstanceUID", "Modality", "SeriesDescription", "NumberOfSeriesRelatedInstances")
_IMAGE_KEYS = ("SOPInstanceUID", "InstanceNumber", "SOPClassUID", "NumberOfFrames")
_STACK_DESCRIPTION_PATTERN = re.compile(r"TOMO|\bDBT\b|\b3D\b|PROJECTION|SLICES|SLABS")
_MIN_STACK_SLICE_COUNT = 10


class _RetrievalPriority(IntEnum):
    VIEW = 0
    ANNOTATIONS = 1
    OTHER = 2
    STACK = 3


@dataclass(frozen=True)
class RetrievalPlan:
    """A study's batches in retrieval order, and what the PACS has listed."""

    batches: tuple[RetrieveBatch, ...]
    instance_uids: frozenset[str]
    min_instance_count: int
    """A lower bound on the study's size, from the server's lists and counts."""
    is_complete: bool
    """Whether the PACS appears to have listed every series."""


def build_retrieval_plan(client: PacsClient, study_uid: str) -> RetrievalPlan:
    """Query the series and instances of a study, and group them into prioritized batches."""
    series_result = _list_children(client, "SERIES", {"StudyInstanceUID": study_uid}, _SERIES_KEYS)
    prioritized_batches: list[tuple[_RetrievalPriority, RetrieveBatch]] = []
    instance_count, is_complete = 0, not series_result.truncation_reason
    for series_uid, series in _index_by_uid(series_result, "SeriesInstanceUID").items():
        match_keys = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid}
        image_result = _list_children(client, "IMAGE", match_keys, _IMAGE_KEYS)
        images = _index_by_uid(image_result, "SOPInstanceUID")
        series_size = max(len(images), int(get_number(series, "NumberOfSeriesRelatedInstances")))
        instance_count += series_size
        uids_by_priority: dict[_RetrievalPriority, list[str]] = defaultdict(list)
        for uid, image in sorted(images.items(), key=lambda item: get_number(item[1], "InstanceNumber")):
            uids_by_priority[_get_priority(series, image, series_size)].append(uid)
        if image_result.truncation_reason or series_size > len(images) or not images:
            prioritized_batches.append(
                (
                    max(uids_by_priority, default=_get_priority(series, Dataset(), series_size)),
                    RetrieveBatch(series_uid),
                )
            )
            continue
        for priority, uids in uids_by_priority.items():
            class_uids = (get_string(images[uid], "SOPClassUID") for uid in uids)
            classes = frozenset(
                class_uid if is_uid(class_uid) and len(class_uid) <= 64 else "" for class_uid in class_uids
            )
            prioritized_batches.append(
                (priority, RetrieveBatch(series_uid, tuple(uids), len(uids_by_priority) == 1, classes))
            )
    batches = tuple(batch for _, batch in sorted(prioritized_batches, key=lambda pair: pair[0]))
    listed_uids = frozenset(uid for batch in batches for uid in batch.instance_uids)
    return RetrievalPlan(batches, listed_uids, instance_count, is_complete and bool(batches))


def _list_children(
    client: PacsClient, level: QueryLevel, match_keys: dict[str, str], return_keys: tuple[str, ...]
) -> FindResult:
    """Query the children of a study or series, discarding responses that belong to another parent.

    A refused query gives an empty, truncated result, since the parent can still be retrieved whole.
    """
    try:
        result = client.find_datasets(level, match_keys, return_keys)
    except RequestRefusedError as error:
        return FindResult([], str(error))
    children = [
        dataset
        for dataset in result.datasets
        if all(get_string(dataset, keyword) in ("", uid) for keyword, uid in match_keys.items())
    ]
    return FindResult(children, result.truncation_reason)


def _index_by_uid(result: FindResult, keyword: str) -> dict[str, Dataset]:
    return {uid: dataset for dataset in result.datasets if is_uid(uid := get_string(dataset, keyword))}


def _get_priority(series: Dataset, image: Dataset, series_size: int) -> _RetrievalPriority:
    """Return an instance's priority. Without optional keys, it uses the series' modality and size."""
    class_name, modality = UID(get_string(image, "SOPClassUID")).name, get_code_string(series, "Modality")
    if modality in ("PR", "SR", "KO"):
        return _RetrievalPriority.ANNOTATIONS
    is_multiframe = get_number(image, "NumberOfFrames") > 1 or re.search(
        "Tomosynthesis|Projection", class_name
    )
    # A large series of the mammography SOP class holds 2D views, not slices.
    is_slice_series = series_size >= _MIN_STACK_SLICE_COUNT and "Mammography" not in class_name
    has_stack_description = not class_name and _STACK_DESCRIPTION_PATTERN.search(
        get_code_string(series, "SeriesDescription")
    )
    if is_multiframe or is_slice_series or has_stack_description or modality == "CT":
        return _RetrievalPriority.STACK
    is_secondary = series_size >= _MIN_STACK_SLICE_COUNT or re.search(
        "For Processing|Secondary Capture", class_name
    )
    return (
        _RetrievalPriority.OTHER
        if is_secondary or modality not in ("MG", "CR", "DX", "")
        else _RetrievalPriority.VIEW
    )
