"""Library operations that run on workers. Imported on a worker, since its imports are slow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mammoview.errors import LibraryError, MammoviewError
from mammoview.evaluation import contact_sheet
from mammoview.library import case_loading
from mammoview.library.build import build_from_entries
from mammoview.search.library import Library
from mammoview.session.libraries.library_set import LibrarySet
from mammoview.sources import synthetic
from mammoview.store import is_library
from mammoview.values import Array, ProgressCallback
from mammoview.values.cases import Case


def open_libraries(
    paths: Sequence[Path],
    cached_libraries: Mapping[Path, Library],
    build_totals: Mapping[Path, int],
    progress: ProgressCallback,
) -> tuple[LibrarySet | None, list[str]]:
    """Return the searchable libraries among `paths`, or None if there are none, and any error messages.

    A library in `build_totals` is still being built, so it is skipped silently if it is empty or cannot be
    opened.
    """
    libraries: list[Library] = []
    errors: list[str] = []
    for path in paths:
        if path in cached_libraries:
            libraries.append(cached_libraries[path])
            continue
        try:
            library = Library.open(path)
            if library.cases or path not in build_totals:
                library.prepare_default_index(progress=progress)
                library.warm_up()
                libraries.append(library)
                errors += library.store.errors
        except MammoviewError as error:
            errors += [] if path in build_totals else [str(error)]
    return LibrarySet(libraries, build_totals) if libraries else None, errors


def find_library_paths(paths: Sequence[Path], directory: Path) -> list[Path]:
    """Return the libraries among `paths`, followed by the other libraries in `directory`."""
    return list(filter(is_library, dict.fromkeys([*paths, *sorted(directory.glob("*/"))])))


def ensure_demo_library(directory: Path, progress: ProgressCallback) -> Path:
    """Return the path of the demo library under `directory`, building or completing it if needed."""
    path = directory / f"demo-{synthetic.DEMO_VERSION}" / "Demo"
    entries = synthetic.build_demo_entries()
    if not is_library(path) or len(Library.open(path).cases) < len(entries):
        path.parent.mkdir(parents=True, exist_ok=True)
        build_from_entries(path, entries, progress=progress)
    return path


def open_case_with_warnings(library: Library, case: Case) -> case_loading.LoadedCase:
    """Load a case with its stored segmentation, and attach its quality warnings to the breast step."""
    loaded_case = case_loading.load_case(library.store, case.digest)
    breast = replace(
        loaded_case.segmentation.breast, doubt=" ".join(get_case_quality_warnings(library, case)) or None
    )
    return replace(loaded_case, segmentation=replace(loaded_case.segmentation, breast=breast))


def render_case_thumbnail(library: Library, case: Case, size: int) -> Array | None:
    """Return a thumbnail with outlines, or None for a damaged image, which gets a quality warning."""
    try:
        thumbnail = contact_sheet.render_outline_thumbnail(library.read_anatomy(case), size)
    except LibraryError:
        return None
    return thumbnail[:, ::-1] if case.mirrored else thumbnail


def get_case_quality_warnings(library: Library, case: Case) -> tuple[str, ...]:
    """Return the warnings stored by the build. Format 1 stored none, so they are computed for its cases."""
    try:
        anatomy, provenance = library.read_anatomy(case), library.store.get_provenance(case.digest)
    except LibraryError as error:
        return (str(error),)
    return (
        provenance.quality_warnings
        if provenance.tile_coverage or provenance.has_manual_outline
        else contact_sheet.collect_quality_warnings(anatomy, case.view)
    )
