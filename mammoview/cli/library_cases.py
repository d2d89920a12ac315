"""The `mammoview library` subcommands for individual cases: add, edit and remove."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mammoview import pipeline
from mammoview.cli.console import print_messages, show_progress_bar
from mammoview.cli.location_option import parse_location
from mammoview.cli.weights import ensure_weights
from mammoview.deidentification.review import mark_reviewed
from mammoview.errors import ImageError, LibraryError, RegionError
from mammoview.images.readers import read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.library import editing
from mammoview.library.build_report import BuildReport
from mammoview.library.case_names import SHORT_ID_LENGTH, CaseNameIndex
from mammoview.library.exam_import import ExamImage, add_exam
from mammoview.search.library import Library
from mammoview.store import LibrarySnapshot
from mammoview.values.cases import BIRADS_CATEGORIES, LESION_TERMS, Case, Diagnosis, Lesion
from mammoview.values.geometry import Circle
from mammoview.values.image import WorkingImage
from mammoview.values.segmentation import Anatomy

CASE_HELP = "a case's name, title or file name, or the id that `info --cases` shows"
_LESION_OPTIONS = ("pathology", "finding", *LESION_TERMS)
_PATHOLOGY_CHOICES = ("normal", "benign", "malignant", "high-risk", "unknown")


def configure_add(parser: argparse.ArgumentParser) -> None:
    """Add the label options of `library add` to `parser`."""
    group = _add_label_options(parser, "labels of the first image")
    group.add_argument(
        "--at", type=parse_location, metavar="X,Y[,RADIUS]", help="the lesion, in the file's pixels"
    )
    group.add_argument("--patient", metavar="ID", help="stored only as a pseudonym")


def configure_edit(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `library edit` to `parser`."""
    parser.add_argument("case", metavar="CASE", help=CASE_HELP)
    group = _add_label_options(parser, "new labels (an empty value clears one)")
    group.add_argument("--lesion", type=int, metavar="N", help="which lesion, from 1, if there are several")


def _add_label_options(parser: argparse.ArgumentParser, title: str) -> argparse._ArgumentGroup:
    group = parser.add_argument_group(title)
    group.add_argument("--pathology", type=str.lower, choices=_PATHOLOGY_CHOICES)
    group.add_argument("--finding", type=str.lower, help="such as spiculated or calcification")
    group.add_argument("--density", type=lambda text: text.upper() if len(text) == 1 else text.lower())
    group.add_argument("--note")
    group.add_argument("--title", help="shown instead of the case's neutral name")
    group.add_argument(
        "--category", "--birads", type=str.lower, choices=("", *BIRADS_CATEGORIES), metavar="0..6"
    )
    for term, allowed_values in LESION_TERMS.items():
        if term != "category":
            example = f"such as {allowed_values[-1] if allowed_values else 'DCIS'}"
            group.add_argument(
                f"--{term.replace('_', '-')}", type=str.lower if allowed_values else str, help=example
            )
    return group


def has_label_options(arguments: argparse.Namespace) -> bool:
    """Return whether any option that labels a single image was passed."""
    return any(
        getattr(arguments, key) for key in ("at", "patient", "density", "note", "title", *_LESION_OPTIONS)
    )


def add_images(arguments: argparse.Namespace) -> int:
    """Add the images of one study, labeling the first from `arguments`, and return the exit status."""
    images = [
        _load_labeled_image(arguments.source, arguments),
        *(_load_labeled_image(path, None) for path in arguments.views),
    ]
    if arguments.text_reviewed:
        images = [replace(image, working_image=mark_reviewed(image.working_image)) for image in images]
    with show_progress_bar() as progress:
        ensure_weights(arguments, progress)
        report = add_exam(
            arguments.library,
            images,
            title=arguments.title or "",
            patient_id=arguments.patient,
            lesions_only=arguments.lesions_only,
            progress=progress,
        )
    status = print_report(report)
    prepare_library(arguments)
    return status


def run_edit(arguments: argparse.Namespace) -> int:
    """Apply the label options to a case, leaving other labels unchanged, and return the exit status."""
    (case,) = resolve_cases(LibrarySnapshot.open(arguments.library), [arguments.case])
    current, requested = case.diagnosis, _build_diagnosis(arguments, None)
    passed_options = {key: value for key, value in vars(arguments).items() if value is not None}
    lesions = list(current.lesions)
    if lesions and not requested.normal and passed_options.keys() & _LESION_OPTIONS:
        lesion_number = passed_options.get("lesion", 1 if len(lesions) == 1 else 0)
        if not 1 <= lesion_number <= len(lesions):
            raise LibraryError(
                f"Select a lesion with --lesion from 1 to {len(lesions)}, got {arguments.lesion or 'none'}."
            )
        field_names = [
            *(passed_options.keys() & _LESION_OPTIONS),
            *["high_risk"] * ("pathology" in passed_options),
        ]
        changes = {name: getattr(requested.index_lesion or Lesion(), name) for name in field_names}
        lesions[lesion_number - 1] = replace(lesions[lesion_number - 1], **changes)
    elif requested.normal and "lesion" in passed_options:
        raise LibraryError("--pathology normal applies to the whole image: omit --lesion.")
    elif requested.normal or requested.lesions:
        lesions = list(requested.lesions)
    diagnosis = replace(
        current,
        lesions=tuple(lesions),
        normal=(requested.normal if "pathology" in passed_options else current.normal) and not lesions,
        density=passed_options.get("density", current.density) or None,
        note=passed_options.get("note", current.note),
    )
    edited = editing.update_labels(
        arguments.library, case.digest, diagnosis, title=arguments.title, base=case
    )
    print(format_case(edited))
    prepare_library(arguments)
    return 0


def run_remove(arguments: argparse.Namespace) -> int:
    """Remove the named cases and return the exit status."""
    store = LibrarySnapshot.open(arguments.library)
    cases = resolve_cases(store, arguments.cases)
    editing.remove_cases(arguments.library, [case.digest for case in cases])
    for case in cases:
        print(f"Removed {case.caption}.")
    if len(cases) < len(store.cases):
        prepare_library(arguments)
    return 0


def print_report(report: BuildReport) -> int:
    """Print `report` and return the exit status, which is 1 if any image failed."""
    print_messages(*report.messages)
    for name in report.updated:
        print(f"{name} was already there; its labels were updated.")
    if report.conflicts:
        print_messages("`library undo CASE --to-source` replaces a case's edits with the source's labels.")
    print(report.summary)
    return 1 if report.failed else 0


def format_case(case: Case) -> str:
    """Return a tab-separated line with the short ID, name, source and labels of `case`."""
    return "\t".join(
        [case.digest[:SHORT_ID_LENGTH], case.name, case.source, format_labels(case.diagnosis, case.title)]
    )


def format_labels(diagnosis: Diagnosis, title: str) -> str:
    """Return the lesions, density, note and any `title` as tab-separated text on one line."""
    labels = "; ".join(map(_format_lesion, diagnosis.lesions)) or diagnosis.pathology or "unknown"
    texts = [labels, diagnosis.density or "", diagnosis.note, *[title] * bool(title)]
    return "\t".join(" ".join(text.split()) for text in texts)


def prepare_library(arguments: argparse.Namespace) -> None:
    """Precompute the default search index, so that the next query does not wait for it."""
    worker_options: dict[str, Any] = {name: getattr(arguments, name, None) for name in ("scheduler", "jobs")}
    with show_progress_bar() as progress:
        Library.open(arguments.library, **worker_options).prepare_default_index(progress=progress)


def resolve_cases(store: LibrarySnapshot, case_names: Iterable[str]) -> list[Case]:
    """Return the distinct cases that `case_names` identify.

    Raises LibraryError if a name matches no case or more than one.
    """
    name_index, cases = CaseNameIndex(store), {}
    for case_name in case_names:
        if not (matches := name_index.find_cases(case_name)):
            raise LibraryError(f"The library has no case {case_name}. Nothing was changed.")
        if len(matches) > 1:
            choices = "\n".join(map(format_case, matches))
            raise LibraryError(f"Several cases are called {case_name}. Name one by its id:\n{choices}")
        cases[matches[0].digest] = matches[0]
    return list(cases.values())


def _format_lesion(lesion: Lesion) -> str:
    pathology = lesion.pathology or ("high-risk" if lesion.high_risk else "unknown")
    terms = lesion.terms | ({"category": f"BI-RADS {lesion.category}"} if lesion.category else {})
    return ", ".join([lesion.finding or "lesion", pathology, *terms.values()])


def _load_labeled_image(path: Path, labels: argparse.Namespace | None) -> ExamImage:
    try:
        mammogram = read_mammogram(path)
        image = to_working_image(mammogram)
        anatomy = pipeline.segment_anatomy(image)
        diagnosis = (
            _build_diagnosis(labels, labels.at and _resolve_lesion_circle(image, anatomy, labels.at))
            if labels
            else Diagnosis()
        )
    except (ImageError, RegionError) as error:
        raise LibraryError(f"{path}: {error}") from error
    return ExamImage(image, mammogram, diagnosis)


def _build_diagnosis(arguments: argparse.Namespace, circle: Circle | None) -> Diagnosis:
    normal = arguments.pathology == "normal"
    pathology = arguments.pathology if arguments.pathology in ("benign", "malignant") else None
    finding = None if normal and arguments.finding == "normal" else arguments.finding or None
    if finding == "normal":
        raise LibraryError("--finding normal is not a finding: for a normal image, pass --pathology normal.")
    terms: dict[str, Any] = {term: getattr(arguments, term) or None for term in LESION_TERMS}
    lesion = Lesion(circle, finding, pathology, high_risk=arguments.pathology == "high-risk", **terms)
    lesions = (lesion,) if lesion != Lesion() else ()
    if normal and lesions:
        raise LibraryError("A normal image has no lesion: omit --at, --finding and the BI-RADS terms.")
    return Diagnosis(lesions, normal, arguments.density or None, arguments.note or "")


def _resolve_lesion_circle(image: WorkingImage, anatomy: Anatomy, location: tuple[float, ...]) -> Circle:
    """Convert `location`, (x, y) or (x, y, radius) in stored pixels, to a circle on the working grid.

    Without a radius, use that of the region grown from the point.
    """
    x, y, *radius = location
    rows, columns = image.grid.stored_shape
    if not (x <= columns - 1 and y <= rows - 1):
        raise RegionError(f"({x:g}, {y:g}) lies outside its {columns} x {rows} pixels")
    if radius:
        return image.grid.circle_to_working(Circle(x, y, *radius))
    seed = image.grid.point_to_working((x, y))
    return Circle(*seed, pipeline.segment_region_at(anatomy, seed).circle.radius)
