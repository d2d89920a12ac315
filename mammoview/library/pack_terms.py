"""The terms of a library pack: credits, the patient data warning, and whether an installer may hold it."""

from pathlib import Path
from tempfile import TemporaryDirectory

from mammoview.errors import LibraryError
from mammoview.sources import mias
from mammoview.sources.source_readers import get_attribution
from mammoview.store.pack_index import PackIndex
from mammoview.store.unpacking import unpack_library


def list_credits(index: PackIndex) -> list[str]:
    """Return the name and attribution of each public collection in a pack."""
    return [f"{source}: {credit}" for source in index.case_counts if (credit := get_attribution(source))]


def format_patient_data_warning(pack_path: Path) -> str:
    """Return the warning for a pack that holds private cases."""
    return (
        f"{pack_path.name} is patient data. It is neither anonymous nor encrypted: store, carry and delete "
        "it as you would the images themselves."
    )


def verify_distributable_pack(pack_path: Path) -> list[str]:
    """Return the credits of an intact pack that an installer may hold. Raises LibraryError for any other."""
    with TemporaryDirectory() as directory:
        index = unpack_library(pack_path, Path(directory) / "library")
    if index.is_patient_data:
        raise LibraryError(
            f"{pack_path} is patient data, and every account can read an installed file. Import it on each "
            "workstation instead."
        )
    if mias.SOURCE_NAME in index.case_counts:
        raise LibraryError(
            f"{pack_path} holds {mias.SOURCE_NAME}, which is for research only and never bundled"
        )
    if uncredited_sources := [source for source in index.case_counts if not get_attribution(source)]:
        raise LibraryError(f"{pack_path} holds cases with unknown terms: {', '.join(uncredited_sources)}")
    return list_credits(index)
