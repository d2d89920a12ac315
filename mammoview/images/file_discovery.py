"""Find the images in files, directories, DICOMDIRs and zips by reading only their headers."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from mammoview.atomic_files import TEMPORARY_FILE_PREFIX
from mammoview.errors import ImageError
from mammoview.images import zip_archives
from mammoview.images.readers import read_header, read_stream_header, translate_decoder_errors
from mammoview.images.validation import (
    INCOMPLETE_MARKER_SUFFIX,
    AnnotationFileError,
    DicomDirError,
    NotAnImageError,
    ZipArchiveError,
)
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.image import ImageHeader

# Among DICOM images, a raster image with at most this many pixels on its longer side is an icon or thumbnail.
MAX_ICON_SIZE = 256
_MEDIA_ROOT_FILES = {"dicomdir", "autorun.inf"}
_VIEWER_DIRECTORY_PATTERN = re.compile(r"ihe_pdi|.*viewer.*")


@dataclass
class ImageDiscoveryResult:
    """The result of `find_images`."""

    headers: list[ImageHeader] = field(default_factory=list)
    """One header per file."""
    errors: dict[Path, str] = field(default_factory=dict)
    skipped_paths: list[Path] = field(default_factory=list)
    """Icons and the resources of a disc's viewer. They are opened only if their path is given explicitly."""
    annotation_files: list[Path] = field(default_factory=list)
    """Presentation states and structured reports."""


def find_images(
    paths: Iterable[str | PathLike[str]], progress: ProgressCallback = ignore_progress
) -> ImageDiscoveryResult:
    """Scan `paths` recursively. In a directory or zip, non-images are ignored and unreadable images are
    errors.
    """
    result = ImageDiscoveryResult()
    paths = list(paths)
    for path_index, root in enumerate(map(Path, paths)):
        progress("Reading headers", path_index, len(paths))
        scanner = _PathScanner(progress)
        if root.is_dir():
            scanner.scan_files(_list_files_recursively(root, progress))
        else:
            scanner.scan_file(root, is_explicit=True)
        ancillary_paths = scanner.find_ancillary_images(root)
        headers = [header for path, header in scanner.headers.items() if path not in ancillary_paths]
        result.headers += headers
        result.skipped_paths += sorted(ancillary_paths)
        result.errors |= scanner.errors or ({} if headers else {root: "it holds no images"})
        result.annotation_files += scanner.annotation_files
    if result.headers:
        # A report that is passed together with images belongs to their study, and is not an error.
        annotation_paths = set(result.annotation_files)
        result.errors = {path: cause for path, cause in result.errors.items() if path not in annotation_paths}
    result.headers = list(
        {get_canonical_path(header.file_paths[0]): header for header in result.headers}.values()
    )
    return result


def get_canonical_path(path: Path) -> str:
    """Return the absolute path without symbolic links, to detect duplicate files."""
    return os.path.realpath(path)


class _PathScanner:
    """Collects the headers and errors under one path that the user specified."""

    def __init__(self, progress: ProgressCallback) -> None:
        self.progress = progress
        self.files: list[Path] = []
        self.headers: dict[Path, ImageHeader] = {}
        self.errors: dict[Path, str] = {}
        self.annotation_files: list[Path] = []

    def scan_files(self, files: list[Path], archive: zip_archives.ZipReader | None = None) -> None:
        """Scan each of `files`, which are members of `archive` if that is given."""
        self.files += files
        for file_index, path in enumerate(files):
            self.progress("Reading headers", file_index, len(files))
            if path.name.endswith(INCOMPLETE_MARKER_SUFFIX):
                self.errors[path] = "a study here is incomplete: not all of it came from the PACS"
            elif not path.name.startswith(TEMPORARY_FILE_PREFIX):
                self.scan_file(path, archive)

    def scan_file(
        self, path: Path, archive: zip_archives.ZipReader | None = None, *, is_explicit: bool = False
    ) -> None:
        """Record the header or error of `path`, or expand it if it is a DICOMDIR or zip.

        `is_explicit` means that the user specified this file, so a non-image is an error.
        """
        try:
            if archive:
                with translate_decoder_errors(), archive.open_member(path) as stream:
                    self.headers[path] = read_stream_header(stream, path)
            else:
                self.headers[path] = read_header(path)
        except ImageError as error:
            if isinstance(error, AnnotationFileError):
                self.annotation_files.append(path)
            if isinstance(error, DicomDirError) and is_explicit:
                self.scan_files(
                    list(_resolve_dicomdir_paths(path.parent, error.referenced_files, self.progress))
                )
            # Office documents and programs are zips too, so within a directory the .zip suffix is required.
            elif (
                isinstance(error, ZipArchiveError)
                and not archive
                and (is_explicit or path.suffix.lower() == ".zip")
            ):
                self._scan_zip(path)
            elif is_explicit or not isinstance(error, NotAnImageError):
                self.errors[path] = str(error)

    def _scan_zip(self, path: Path) -> None:
        try:
            with translate_decoder_errors():
                archive = zip_archives.ZipReader(path)
        except ImageError as error:
            self.errors[path] = str(error)
            return
        with archive:
            self.scan_files(sorted(archive.members), archive)

    def find_ancillary_images(self, root: Path) -> set[Path]:
        """Return the raster images that are icons or viewer resources. Empty if there is no DICOM image."""
        lengths = {path: max(header.shape or (0,)) for path, header in self.headers.items()}
        dicom_paths = [path for path, header in self.headers.items() if header.is_dicom]
        if not dicom_paths:
            return set()
        media_roots = {path.parent for path in self.files if path.name.casefold() in _MEDIA_ROOT_FILES}
        media_roots &= {parent for path in dicom_paths for parent in path.parents}

        def is_viewer_resource(path: Path) -> bool:
            directories = (name.casefold() for name in path.relative_to(root).parent.parts)
            return not media_roots.isdisjoint(path.parents) or any(
                map(_VIEWER_DIRECTORY_PATTERN.fullmatch, directories)
            )

        return {
            path
            for path in self.headers.keys() - {root, *dicom_paths}
            if lengths[path] <= MAX_ICON_SIZE or (path.is_relative_to(root) and is_viewer_resource(path))
        }


def _list_files_recursively(directory: Path, progress: ProgressCallback) -> list[Path]:
    files: list[Path] = []
    for parent, _, names in os.walk(directory):
        progress("Finding images", 0, 0)
        files += (Path(parent, name) for name in names)
    return sorted(files)


def _resolve_dicomdir_paths(directory: Path, names: list[str], progress: ProgressCallback) -> Iterator[Path]:
    """Yield the file for each DICOMDIR entry. Mounting or copying renames IM1 to im1, IM1.;1 or im1.dcm."""
    paths_by_name: dict[str, Path] = {}
    files = _list_files_recursively(directory, progress)
    for suffix_pattern in (r"$", r"\.?(;\d+)?$", r"\.(dcm|dic|dicom|ima|img)(;\d+)?$"):
        for path in files:
            paths_by_name.setdefault(re.sub(suffix_pattern, "", str(path).casefold()), path)
    for name in names:
        if ".." not in Path(name).parts and not Path(name).anchor:
            yield paths_by_name.get(str(directory / name).casefold(), directory / name)
