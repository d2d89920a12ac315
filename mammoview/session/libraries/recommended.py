"""The public collections that the first start recommends. Their readers are imported only on a worker."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mammoview.values import ProgressCallback

if TYPE_CHECKING:
    from mammoview.sources.entries import SourceEntries


@dataclass(frozen=True)
class RecommendedCollection:
    """A downloadable collection, and what the user must know before accepting its terms."""

    content: str
    size_bytes: int
    terms: str
    credit: str
    fetch_entries: Callable[[Path, ProgressCallback], SourceEntries]
    """Takes the directory in which downloaded files are cached."""


def _fetch_cbis_entries(directory: Path, progress: ProgressCallback) -> SourceEntries:
    from mammoview.sources.cbis import download

    return download.fetch_crop_entries(directory, progress)


def _fetch_mias_entries(directory: Path, progress: ProgressCallback) -> SourceEntries:
    from mammoview.sources import mias
    from mammoview.sources.mias import download

    archive_path = download.download_mias(directory, url=download.DOWNLOAD_URL, progress=progress)
    return mias.read_entries(archive_path, progress=progress)


RECOMMENDED_COLLECTIONS = {
    "CBIS-DDSM": RecommendedCollection(
        "3,568 lesion crops with BI-RADS terms",
        1_900_000_000,
        "CC BY 3.0: a clinic may use it, with credit. Do not try to identify its patients.",
        "Sawyer-Lee et al. (2016), The Cancer Imaging Archive",
        _fetch_cbis_entries,
    ),
    "mini-MIAS": RecommendedCollection(
        "322 whole images, 207 of them normal",
        110_000_000,
        "Research only, even if changed. Cite it, and do not sell, rent or lease it. "
        "Its owner accepts no liability. Licence.txt in the archive is binding.",
        "Suckling et al. (1994), Mammographic Image Analysis Society",
        _fetch_mias_entries,
    ),
}
"""By source name, in download order. CBIS-DDSM is first because it is searchable while it downloads."""


def format_download_size(size_bytes: int) -> str:
    """Return `size_bytes` in whole MB, or in GB from 1 GB."""
    return f"{size_bytes / 1e9:.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.0f} MB"
