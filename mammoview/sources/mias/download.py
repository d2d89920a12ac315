"""Download of mini-MIAS. Callers must first have the user accept `LICENSE_TEXT`."""

import hashlib
from functools import partial
from pathlib import Path

from mammoview import atomic_files
from mammoview.errors import SourceError
from mammoview.sources import http_download, mias
from mammoview.sources.mias import archives
from mammoview.values import ProgressCallback, ignore_progress

DOWNLOAD_URL = "http://peipa.essex.ac.uk/pix/mias/all-mias.tar.gz"
ARCHIVE_FILE_NAME = "all-mias.tar.gz"
MAX_BYTES = 400_000_000

# Mirrors pack the archive differently, so the digest is of the images concatenated in name order.
IMAGES_SHA256 = "5ea91964f5635e7479ef82522e8891800a76f3cdf82265b223ac35b48875d9ba"

LICENSE_TEXT = f"""\
mini-MIAS (about 110 MB) belongs to the Mammographic Image Analysis Society, which holds its copyright. \
Installing it binds you to the Society's licence. In short:

- Use it for research only.
- You may change it for that purpose; what remains of the original stays under these terms.
- Do not sell it, rent it out or lease it.
- Cite it in anything you publish that uses it.
- As far as the law allows, the Society accepts no liability for loss caused by its use.

The binding text is Licence.txt in the archive.

{mias.ATTRIBUTION}"""

_FALLBACK_HINT = (
    f"You can also get {ARCHIVE_FILE_NAME} on another computer and use that copy, or try the demo."
)


def download_mias(
    directory: Path, *, url: str = DOWNLOAD_URL, progress: ProgressCallback = ignore_progress
) -> Path:
    """Download the archive into `directory`, verify its checksum, and return its path.

    An existing valid copy is reused. Raises SourceError if the download or the verification fails.
    """
    archive = directory / ARCHIVE_FILE_NAME
    if archive.is_file() and _has_expected_checksum(archive, progress):
        return archive
    directory.mkdir(parents=True, exist_ok=True)
    task = "Downloading mini-MIAS"
    progress(task, 0, 0)
    with atomic_files.replace_atomically(archive) as temporary_path:
        try:
            with temporary_path.open("wb") as target:
                http_download.download_to_stream(
                    url, target, max_bytes=MAX_BYTES, on_progress=partial(progress, task)
                )
        except SourceError as error:
            raise SourceError(f"{error} {_FALLBACK_HINT}") from error
        if not _has_expected_checksum(temporary_path, progress):
            raise SourceError(
                f"What {url} sent is not mini-MIAS: its content does not match the known checksum, "
                f"so it was discarded. {_FALLBACK_HINT}"
            )
    return archive


def _has_expected_checksum(archive: Path, progress: ProgressCallback) -> bool:
    try:
        images = dict(archives.read_archive_files(archive, _is_image_file, progress=progress))
    except SourceError:
        return False
    digest = hashlib.sha256()
    for name in sorted(images):
        digest.update(images[name])
    return digest.hexdigest() == IMAGES_SHA256


def _is_image_file(name: str) -> bool:
    return name.startswith("mdb") and name.endswith(".pgm")
