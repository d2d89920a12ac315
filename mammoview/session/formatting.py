"""User-facing text for cases, scores and options, shared by the window and the exports."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from mammoview.sources.biopsy import is_unbiopsied
from mammoview.values import WORKING_SPACING_MM
from mammoview.values.cases import Case, Diagnosis, Lesion, Pathology
from mammoview.values.geometry import Circle
from mammoview.values.search import Match, Options, Score, SelectionLabel

if TYPE_CHECKING:
    from mammoview.evaluation.method_evaluation import MethodEvaluation

RESEARCH_DISCLAIMER = "Research and teaching. Not for diagnosis."
NO_CLOSE_MATCH_MESSAGE = "Nothing in this library is close to this one."
MOSTLY_NORMAL_WARNING = "Most of the nearest cases are normal. This does not rule out a lesion."
NO_FILTER_MATCH_MESSAGE = "No case passes the filter."
NO_OTHER_PATIENT_MESSAGE = "The library has no other patient's case."
DIAGNOSIS_HIDDEN_TEXT = "Diagnosis hidden"

SELECTION_LABEL_TITLES: dict[SelectionLabel, str] = {
    "abnormal": "Normal or abnormal",
    "pathology": "Pathology",
    "finding": "Finding",
    "density": "Density",
}
TERM_TITLES = {
    "category": "BI-RADS",
    "mass_shape": "Shape",
    "mass_margin": "Margin",
    "calcification_morphology": "Morphology",
    "calcification_distribution": "Distribution",
    "histology": "Histology",
}
HIGH_RISK_LABEL = "high-risk"
ASSUMED_SCALE_PREFIX = "~"
"""Precedes a length that is based on an assumed pixel spacing."""
_CHANCE_AUC = 0.5
_AUC_RATINGS = ((0.9, "very well"), (0.8, "well"), (0.7, "fairly well"), (0.0, "poorly"))


def capitalize_first(text: str) -> str:
    """Return `text` with its first character in upper case and the rest unchanged."""
    return text[:1].upper() + text[1:]


def get_mostly_normal_warning(matches: Sequence[Match]) -> str:
    """Return a warning if the nearest match and most matches are normal, or else an empty string.

    Real lesions get such galleries too. If the nearest match is a lesion, the warning would understate it.
    """
    normal_count = sum(match.pathology == "normal" for match in matches)
    return (
        MOSTLY_NORMAL_WARNING if 2 * normal_count > len(matches) and matches[0].pathology == "normal" else ""
    )


def format_group_title(pathology: Pathology | None, matches: Sequence[Match]) -> str:
    """Return the title of a pathology's group. For None, it names the labels of `matches`."""
    labels = {_get_pathology_label(match.pathology, match.lesion) or "unknown" for match in matches}
    return capitalize_first(pathology or " or ".join(sorted(labels)))


def format_build_progress(case_count: int, total_count: int) -> str:
    """Return the note that a searched library is incomplete."""
    of_total = f" of {total_count:,}" if total_count > case_count else ""
    return f"A library is still being built: {case_count:,}{of_total} cases are in so far."


def format_missing_pathologies(pathologies: Sequence[str]) -> str:
    """Return the note that the library lacks `pathologies`, or an empty string if there are none."""
    missing = " or ".join(pathologies)
    return missing and f"Missing: this library has no {missing} case of another patient."


def format_filtered_pathologies(pathologies: Sequence[str]) -> str:
    """Return the note that the filter excludes `pathologies`, or an empty string if there are none."""
    missing = " and ".join(pathologies)
    return missing and f"Your filter leaves out every {missing} case."


def format_candidate_label(index: int) -> str:
    """Return the 1-based label of candidate `index`."""
    return f"Candidate {index + 1}"


def format_match_caption(match: Match, rank: int, *, grouped: bool, hide_diagnosis: bool) -> str:
    """Return the two-line caption of an open match. `rank` is 1-based."""
    finding = ", ".join(filter(None, (format_finding(match), format_biopsy_status(match)))).lower()
    if grouped:
        title = f"{format_group_title(match.pathology, [match])} {rank}: {finding}"
    else:
        title = f"Match {rank}: " + (
            DIAGNOSIS_HIDDEN_TEXT if hide_diagnosis else f"{format_pathology(match)}, {finding}"
        )
    return f"{title} ({match.closeness})\n{format_case_source(match.case)}"


def format_related_view_caption(match: Match, displayed_case: Case, *, hide_diagnosis: bool) -> str:
    """Return the two-line caption of another view of the match's exam."""
    relation = "Other view" if displayed_case.side == match.case.side else "Other breast"
    diagnosis = DIAGNOSIS_HIDDEN_TEXT if hide_diagnosis else format_diagnosis(displayed_case.diagnosis)
    return f"{relation}: {diagnosis}\n{format_case_source(displayed_case)}"


def format_whole_image_caption(case: Case, *, hide_diagnosis: bool) -> str:
    """Return the two-line caption of a whole image that has replaced the open crop."""
    diagnosis = DIAGNOSIS_HIDDEN_TEXT if hide_diagnosis else format_diagnosis(case.diagnosis)
    return f"Whole image: {diagnosis}\n{format_case_source(case)}"


def _get_pathology_label(pathology: Pathology | None, lesion: Lesion | None) -> str | None:
    return HIGH_RISK_LABEL if lesion and lesion.high_risk else pathology


def format_pathology(match: Match) -> str:
    """Return the match's pathology, or "High-risk" for a high-risk lesion."""
    return capitalize_first(_get_pathology_label(match.pathology, match.lesion) or "pathology unknown")


def format_lesion_terms(lesion: Lesion | None) -> str:
    """Return the lesion's BI-RADS descriptors on one line."""
    terms = lesion.terms if lesion else {}
    return " · ".join(f"{TERM_TITLES[term]} {value}" for term, value in terms.items())


def format_finding(match: Match) -> str:
    """Return the match's finding type, or the label of a normal match."""
    if match.pathology == "normal":
        return "Normal tissue" if match.circle else "No finding"
    return capitalize_first(match.finding or "finding not stated")


def format_biopsy_status(match: Match) -> str:
    """Return the label of a benign match that had no biopsy, or else an empty string."""
    return "No biopsy" if match.lesion and is_unbiopsied(match.lesion) else ""


def format_density(case: Case) -> str:
    """Return the case's breast density."""
    density = case.diagnosis.density
    if not density:
        return "Density not stated"
    return f"Density {density}" if len(density) < 3 else capitalize_first(density)


def format_diagnosis(diagnosis: Diagnosis) -> str:
    """Return an image's pathology and finding type."""
    labels = dict.fromkeys(
        filter(None, (_get_pathology_label(diagnosis.pathology, diagnosis.index_lesion), diagnosis.finding))
    )
    return capitalize_first(", ".join(labels) or "diagnosis unknown")


def format_lesion(lesion: Lesion) -> str:
    """Return a lesion's pathology and finding type."""
    labels = filter(None, (_get_pathology_label(lesion.pathology, lesion), lesion.finding))
    return capitalize_first(", ".join(labels) or "lesion")


def format_exam_diagnosis(exam: Sequence[Case]) -> str:
    """Return the diagnosis over all images of an exam."""
    lesions = tuple(lesion for case in exam for lesion in case.diagnosis.lesions)
    return format_diagnosis(Diagnosis(lesions, all(case.diagnosis.normal for case in exam)))


def format_exam_lines(exam: Sequence[Case]) -> list[str]:
    """Return the notes, densities, per-image diagnoses and sources of an exam, without duplicates."""
    notes = (line for case in exam for line in format_detail_lines(case.diagnosis))
    labels = ((case.side or "") + (case.view or "") for case in exam)
    images = (
        f"{label} {case.caption}: {format_diagnosis(case.diagnosis).lower()}".strip()
        for label, case in zip(labels, exam, strict=True)
    )
    return list(dict.fromkeys([*notes, *map(format_density, exam), *images, *(case.source for case in exam)]))


def format_closeness(match: Match) -> str:
    """Return the match's closeness category and distance percentile."""
    percentile = min(int(match.distance_percentile * 100), 99)
    return f"{capitalize_first(match.closeness)}: nearer than {percentile}% of pairs of known cases"


def is_scale_assumed(case: Case) -> bool:
    """Return whether the case's pixel spacing was not stated by its source."""
    return case.scale != "stated"


def format_length(length_mm: float, *, is_scale_estimated: bool) -> str:
    """Return a length in whole millimeters, with `ASSUMED_SCALE_PREFIX` if estimated."""
    return f"{ASSUMED_SCALE_PREFIX * is_scale_estimated}{length_mm:.0f} mm"


def format_diameter(circle: Circle, *, is_scale_estimated: bool) -> str:
    """Return the diameter of a working-grid circle in millimeters."""
    return format_length(2 * circle.radius * WORKING_SPACING_MM, is_scale_estimated=is_scale_estimated)


def format_case_source(case: Case) -> str:
    """Return the case's caption and source."""
    return f"{case.caption} · {case.source}"


def format_match_lines(match: Match, *, hide_diagnosis: bool) -> list[str]:
    """Return the match's source, closeness and, unless hidden, diagnosis."""
    case = match.case
    lines = [format_case_source(case) + (" (synthetic)" if case.synthetic else ""), format_closeness(match)]
    return lines + ([DIAGNOSIS_HIDDEN_TEXT] if hide_diagnosis else format_match_diagnosis_lines(match))


def format_match_diagnosis_lines(match: Match) -> list[str]:
    """Return the match's diagnosis, descriptors and note."""
    case, is_scale_estimated = match.case, is_scale_assumed(match.case)
    size = (
        format_diameter(match.circle, is_scale_estimated=is_scale_estimated)
        + " (scale assumed)" * is_scale_estimated
        if match.circle
        else ""
    )
    facts = (
        format_pathology(match),
        format_biopsy_status(match),
        format_finding(match),
        size,
        format_density(case),
    )
    lines = " · ".join(filter(None, facts)), format_lesion_terms(match.lesion)
    return [*filter(None, lines), *format_detail_lines(case.diagnosis, match.details)]


def format_diagnosis_lines(diagnosis: Diagnosis) -> list[str]:
    """Return a whole image's diagnosis, descriptors and note."""
    terms = filter(None, map(format_lesion_terms, diagnosis.lesions))
    return [format_diagnosis(diagnosis), *terms, *format_detail_lines(diagnosis)]


def format_detail_lines(diagnosis: Diagnosis, lesion_details: Mapping[str, str] | None = None) -> list[str]:
    """Return the note and the extra columns of the case's source table."""
    lines = [f"{name}: {value}" for name, value in {**diagnosis.details, **(lesion_details or {})}.items()]
    return [diagnosis.note, *lines] if diagnosis.note else lines


def format_auc_summary(
    lesion_auc: Score | None, cancer_auc: Score | None, library_name: str = "this library"
) -> str:
    """Return a verbal rating of the library's AUCs.

    It has no numbers, since a number beside the gallery would be read as this patient's risk.
    """
    tasks = {"lesions from normal tissue": lesion_auc, "malignant from benign": cancer_auc}
    rated_tasks = ", and ".join(
        f"{task} {_format_auc_rating(score)}" for task, score in tasks.items() if score
    )
    unrated_tasks = ", or ".join(task for task, score in tasks.items() if not score)
    if not rated_tasks:
        subject = capitalize_first(library_name)
        return f"{subject} has too few cases to show how well matches tell {unrated_tasks}."
    return f"In {library_name}, matches tell {rated_tasks}." + (
        unrated_tasks and f" Too few cases to judge {unrated_tasks}."
    )


def format_training_exclusion(case_count: int) -> str:
    """Return the note that `case_count` images were excluded from an evaluation."""
    return f"Left out: {case_count:,} image{'s' * (case_count != 1)} of patients who trained the image model."


def _format_auc_rating(score: Score) -> str:
    if score.low <= _CHANCE_AUC:
        return "unreliably"
    return next(rating for min_auc, rating in _AUC_RATINGS if score.value >= min_auc)


def _format_confidence_interval(score: Score) -> str:
    return f"95% interval {score.low:.2f} to {score.high:.2f}"


def format_score_lines(evaluation: MethodEvaluation) -> list[str]:
    """Return the AUCs behind `format_auc_summary`, and the precision that the papers report."""
    auc_lines = _format_auc_lines(evaluation.lesion_auc, evaluation.cancer_auc)
    return auc_lines + _format_precision_lines(evaluation.precision, evaluation.options.label)


def _format_auc_lines(lesion_auc: Score | None, cancer_auc: Score | None) -> list[str]:
    tasks = {"Lesion or normal": lesion_auc, "Malignant or benign": cancer_auc}
    lines = [
        f"{task}: AUC {score.value:.2f} ({_format_confidence_interval(score)})."
        for task, score in tasks.items()
        if score
    ]
    return lines and [
        *lines,
        "0.5 is chance and 1 is perfect. These describe the library, not the open image.",
    ]


def _format_precision_lines(score: Score, label: SelectionLabel) -> list[str]:
    chance = "" if score.chance is None else f", chance {score.chance:.2f}"
    interval = _format_confidence_interval(score)
    return [
        f"{SELECTION_LABEL_TITLES[label]}: precision {score.value:.2f}{chance} ({interval}).",
        "That is the share of the first 15 matches that have the query's label, averaged over the classes.",
        f"Measured on {score.queries} of this library's own cases, each with its patient held out.",
    ]


def format_filters(options: Options) -> list[str]:
    """Return the values of the active filters, excluding the free-text filter."""
    terms = (f"{TERM_TITLES[term]} {word}" for term, word in sorted(options.terms))
    return [*sorted(options.findings | options.pathologies | options.densities), *terms]


def format_search_options(options: Options, *, hide_diagnoses: bool, include_text_filter: bool) -> str:
    """Return a one-line summary of `options`.

    The free-text filter may be a patient's name, so it is quoted only with `include_text_filter`.
    """
    phrases = ["whole-image lookup" if options.whole else "region lookup", f"{options.features} features"]
    if options.method == "none":
        phrases.append("no selection")
    else:
        phrases.append(f"{options.method} selection for {SELECTION_LABEL_TITLES[options.label].lower()}")
        phrases += [f"{name} {value:g}" for name, value in options.parameters]
    filters = format_filters(options)
    if text := options.text.strip():
        filters.append(
            f'cases with the words "{text}"' if include_text_filter else "cases with certain words"
        )
    if filters and hide_diagnoses:
        filters = ["cases that pass a filter"]
    return ", ".join(phrases) + (f"; only {', '.join(filters)}" if filters else "")
