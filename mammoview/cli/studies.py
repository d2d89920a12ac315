"""`mammoview studies`: print how files are grouped into studies and hung, without patient details."""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mammoview.cli.console import print_messages, show_progress_bar
from mammoview.images.studies import Study, find_priors, find_studies


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `mammoview studies` to `parser`."""
    parser.add_argument("paths", nargs="+", type=Path, metavar="FILE|FOLDER", help="also a DICOMDIR or a zip")
    parser.add_argument("--json", action="store_true", help="one line of JSON for each study")


def run_command(arguments: argparse.Namespace) -> int:
    """Print a record per study and return the exit status, which is 1 if any file is unreadable."""
    with show_progress_bar() as progress:
        discovery = find_studies(arguments.paths, progress)
    for record in serialize_studies(discovery.studies):
        print(json.dumps(record) if arguments.json else format_study(record))
    print_messages(*(f"{path}: {cause}" for path, cause in discovery.errors))
    if discovery.skipped_paths:
        print_messages(f"icons and viewer graphics skipped: {len(discovery.skipped_paths)}")
    return int(bool(discovery.errors))


def serialize_studies(studies: Sequence[Study]) -> Iterator[dict[str, Any]]:
    """Yield the `studies --json` record of each study. A file is in either `hung` or `others`."""
    study_numbers = {id(study): study_number for study_number, study in enumerate(studies, 1)}
    by_patient = defaultdict(list)
    for study in studies:
        by_patient[study.patient_index].append(study)
    for study in studies:
        panes, alternates = study.hanging.primary, study.hanging.alternates
        files = [file for header in alternates for file in header.file_paths]
        files += [file for header in panes.values() for file in header.file_paths[1:]]
        yield {
            "patient": study.patient_index + 1,
            "study": study_numbers[id(study)],
            "hung": {label: str(header.path) for label, header in panes.items()},
            "others": list(map(str, files)),
            "priors": [
                study_numbers[id(prior)] for prior in find_priors(study, by_patient[study.patient_index])
            ],
            "stacks": [list(map(str, header.file_paths)) for header in study.headers if header.slice_headers],
            "badges": {str(header.path): list(header.badges) for header in study.headers if header.badges},
        }


def format_study(record: dict[str, Any]) -> str:
    """Format a record from `serialize_studies` as text. A stack is listed by its first slice."""
    priors = ", ".join(map(str, record["priors"]))
    lines = [f"Study {record['study']}, patient {record['patient']}" + (priors and f"; priors: {priors}")]
    further_slices = {file for stack in record["stacks"] for file in stack[1:]}
    others = (("other", file) for file in record["others"] if file not in further_slices)
    for label, file in (*record["hung"].items(), *others):
        badges = ", ".join(record["badges"].get(file, ()))
        lines.append(f"  {label:<8}{file}" + (badges and f"  ({badges})"))
    return "\n".join(lines)
