"""The lesion detail which records that a benign diagnosis was not proven by biopsy."""

from mammoview.values.cases import Lesion

NOT_BIOPSIED_DETAILS = {"biopsy": "none; judged benign without a recall"}


def is_unbiopsied(lesion: Lesion) -> bool:
    """Return whether `lesion` is benign according to a source that states that it had no biopsy."""
    has_detail = NOT_BIOPSIED_DETAILS.items() <= lesion.details.items()
    return has_detail and lesion.pathology == "benign" and not lesion.histology
