"""Measure whether libraries that are searched together give one fair gallery.

    python -m benchmarks.combined_libraries CASES.csv LIBRARY LIBRARY ...

Each located lesion of the table is a query. It needs `file`, `patient`, `spacing_mm`, `pathology`,
`x`, `y` and `radius`. In a fair gallery, each library supplies about its own share of the lesions.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from mammoview import Library, open_film, query
from mammoview.errors import RegionError
from mammoview.evaluation.bootstrap import bootstrap_auc, bootstrap_score
from mammoview.values.search import Match, Score

type Gallery = list[Match]
"""The lesions among a query's 15 nearest matches."""


def search_lesions(
    table: Path, searches: Sequence[list[Library]]
) -> Iterator[tuple[dict[str, str], list[Gallery]]]:
    """Yield each located lesion's row, with its gallery from each list of libraries."""
    rows_by_file = defaultdict(list)
    for row in csv.DictReader(table.read_text(encoding="utf-8").splitlines()):
        if row["radius"] and row["pathology"] in ("benign", "malignant"):
            rows_by_file[row["file"]].append(row)
    for name, rows in rows_by_file.items():
        image = open_film(table.parent / name, spacing_mm=float(rows[0]["spacing_mm"]))
        for row in rows:
            circle = float(row["x"]), float(row["y"]), float(row["radius"])
            with suppress(RegionError):
                answers = [query(libraries, image, at=circle) for libraries in searches]
                yield row, [[match for match in answer.matches if match.lesion] for answer in answers]


def count_lesions(library: Library) -> int:
    """Return the number of located lesions in `library`."""
    return sum(bool(lesion.circle) for case in library.cases for lesion in case.diagnosis.lesions)


def format_score(score: Score) -> str:
    """Return a score with its 95% interval."""
    return f"{score.value:.3f} ({score.low:.3f} to {score.high:.3f})"


def main() -> None:
    """Print the gallery AUC of each library and of all together, and each one's share of the matches."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("libraries", nargs="+", type=Library.open)
    arguments = parser.parse_args()
    libraries = arguments.libraries
    searches = [*([library] for library in libraries), libraries]
    rows, galleries = zip(*search_lesions(arguments.table, searches), strict=True)
    patients = np.array([row["patient"] for row in rows])
    is_malignant = np.array([row["pathology"] == "malignant" for row in rows])
    print(f"{len(rows)} queries, {is_malignant.sum()} malignant")

    galleries_by_search = list(zip(*galleries, strict=True))
    for search, search_galleries in zip(searches, galleries_by_search, strict=True):
        counts = np.array(
            [sum(match.pathology == "malignant" for match in gallery) for gallery in search_galleries]
        )
        shares = counts / np.maximum([len(gallery) for gallery in search_galleries], 1)
        print(
            f"{' + '.join(library.path.name for library in search)}:",
            f"gallery AUC {format_score(bootstrap_auc(shares, is_malignant, patients))},",
            f"cancers shown no cancer {np.mean(counts[is_malignant] == 0):.3f}",
        )

    has_lesion = np.array([bool(gallery) for gallery in galleries_by_search[-1]])
    lesion_counts = np.array([count_lesions(library) for library in libraries])
    for library, expected_share in zip(libraries, lesion_counts / lesion_counts.sum(), strict=True):
        shares = np.array(
            [
                np.mean([match.library == library.path for match in gallery])
                for gallery in galleries_by_search[-1]
                if gallery
            ]
        )
        share = bootstrap_score(shares, patients[has_lesion])
        print(
            f"{library.path.name}: {format_score(share)} of the matches,",
            f"{expected_share:.3f} of the lesions",
        )


if __name__ == "__main__":
    main()
