"""Selection of the other views of a match's exam."""

from collections.abc import Sequence

from mammoview.values.cases import Case, Lesion
from mammoview.values.geometry import Circle


def find_ipsilateral_view(exam: Sequence[Case], displayed_case: Case) -> Case | None:
    """Return the next image of the same breast, wrapping around, or None if there is no other.

    A crop of another finding is not a view of `displayed_case`.
    """
    same_side = [
        case
        for case in exam
        if case.side == displayed_case.side
        and (case.extent == "image" or _shares_finding(case, displayed_case))
    ]
    return same_side[(same_side.index(displayed_case) + 1) % len(same_side)] if len(same_side) > 1 else None


def _shares_finding(first: Case, second: Case) -> bool:
    first_ids, second_ids = (
        {lesion.finding_id for lesion in case.diagnosis.lesions} for case in (first, second)
    )
    return first.digest == second.digest or any(first_ids & second_ids)


def find_contralateral_view(exam: Sequence[Case], displayed_case: Case) -> Case | None:
    """Return a whole image of the other breast, in the same view if possible, or None."""
    contralateral_cases = [
        case
        for case in exam
        if case.extent == "image" and displayed_case.side and case.side not in (None, displayed_case.side)
    ]
    return min(contralateral_cases, key=lambda case: case.view != displayed_case.view, default=None)


def find_corresponding_lesion(lesion: Lesion | None, source_case: Case, target_case: Case) -> Circle | None:
    """Return the circle of `lesion` on the ipsilateral `target_case`, if a `finding_id` links them."""
    if lesion and lesion.finding_id and target_case.side == source_case.side:
        return next(
            (
                target_lesion.circle
                for target_lesion in target_case.diagnosis.lesions
                if target_lesion.finding_id == lesion.finding_id
            ),
            None,
        )
    return None
