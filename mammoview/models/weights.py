"""Locate, download and verify the pretrained weights: facebook/dinov2-small (Apache-2.0), pinned."""

import hashlib
import logging
import os
from importlib.resources import files
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from mammoview.atomic_files import write_atomically
from mammoview.errors import CancelledError, WeightsError
from mammoview.values import ProgressCallback, ignore_progress

MODEL_REPOSITORY = "facebook/dinov2-small"
MODEL_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
WEIGHTS_FILE_NAME = "model.safetensors"
WEIGHTS_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
WEIGHTS_SIZE_BYTES = 88_249_960
RETRY_WAIT_SECONDS = 2.0
_MAX_ATTEMPT_COUNT = 3
_RETRY_DEADLINE_SECONDS = 20
"""No attempt starts later: huggingface_hub has itself been retrying a download that fails this slowly."""
_MAX_TIMEOUT_SECONDS = 86_400
"""Sockets reject a timeout above 2**31 ms, which HF_HUB_DOWNLOAD_TIMEOUT may exceed."""
_CHUNK_SIZE_BYTES = 1 << 16
"""Progress and cancellation take effect between chunks, whose default size is 10 MB."""
_MEGABYTE = 1_000_000
_BUNDLED_PATH = Path(str(files("mammoview.resources"))) / "weights" / WEIGHTS_FILE_NAME


def find_weights() -> Path | None:
    """Return the path of the verified weights, bundled or else cached, or None if there are none."""
    return next(
        (path for path in (_BUNDLED_PATH, get_cache_directory() / WEIGHTS_FILE_NAME) if path.is_file()), None
    )


def require_weights() -> Path:
    """Return the path of the weights. Raise `WeightsError` if there are none."""
    if (path := find_weights()) is None:
        raise WeightsError("The learned features need the image model, which has not been downloaded.")
    return path


def has_weights() -> bool:
    """Return whether the weights are on this machine."""
    return find_weights() is not None


def download_weights(progress: ProgressCallback = ignore_progress) -> None:
    """Download the weights from Hugging Face unless they are present, retrying on failure."""
    if has_weights():
        return
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in {"1", "true", "yes", "on"}:
        raise WeightsError("The image model could not be downloaded: HF_HUB_OFFLINE is set.")
    import tenacity

    tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(WeightsError),
        stop=tenacity.stop_after_attempt(_MAX_ATTEMPT_COUNT)
        | tenacity.stop_after_delay(_RETRY_DEADLINE_SECONDS),
        wait=tenacity.wait_exponential(RETRY_WAIT_SECONDS),
        reraise=True,
    )(_download_weights, progress)


def _download_weights(progress: ProgressCallback) -> None:
    """Attempt the download once, resuming a partial one. Raise `WeightsError` on failure."""
    from filelock import FileLock

    def report_waiting() -> bool:
        progress("Waiting for another download of the image model", 0, 0)
        return False

    partial_path = get_cache_directory() / f"{WEIGHTS_FILE_NAME}.part"
    partial_path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(partial_path.with_suffix(".lock")).acquire(cancel_check=report_waiting):
        if has_weights():
            return
        with partial_path.open("ab") as stream:
            if stream.tell() < WEIGHTS_SIZE_BYTES:
                _append_remaining_bytes(stream, progress)
        try:
            _verify_and_cache(partial_path, "The download")
        finally:
            partial_path.unlink()


def _append_remaining_bytes(stream: BinaryIO, progress: ProgressCallback) -> None:
    """Download from `stream.tell()` on. `hf_hub_download` is not used, since it discards partial files."""
    from huggingface_hub import constants, hf_hub_url
    from huggingface_hub.file_download import http_get
    from tqdm import tqdm

    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.DOWNLOAD_CHUNK_SIZE = _CHUNK_SIZE_BYTES
    # It logs each retry, and the server's advice to log in, as a warning on the terminal.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)

    class Reporter(tqdm):
        """A silent progress bar that forwards the downloaded size to `progress`."""

        def __init__(self, **unused: object) -> None:
            super().__init__(disable=True)

        def update(self, n: float | None = 1) -> None:
            size_mb = (stream.tell() + int(n or 0)) // _MEGABYTE
            progress("Fetching the image model (MB)", size_mb, WEIGHTS_SIZE_BYTES // _MEGABYTE)

    url = hf_hub_url(
        MODEL_REPOSITORY, WEIGHTS_FILE_NAME, revision=MODEL_REVISION, endpoint=os.environ.get("HF_ENDPOINT")
    )
    try:
        http_get(url, stream, resume_size=stream.tell(), tqdm_class=Reporter)
    except CancelledError:
        raise
    except Exception as error:  # The hub passes on its HTTP client's errors, which share no narrower class.
        raise WeightsError(f"The image model could not be downloaded: {error}") from error


def import_weights(directory: Path) -> None:
    """Verify the weights in `directory` and cache them, so that no network is needed."""
    path = Path(directory) / WEIGHTS_FILE_NAME
    if not path.is_file():
        raise WeightsError(
            f"{directory} holds no {WEIGHTS_FILE_NAME}. Copy it from {MODEL_REPOSITORY} on Hugging Face."
        )
    _verify_and_cache(path, str(path))


def get_cache_directory() -> Path:
    """Return the directory of the weights and ONNX graphs. MAMMOVIEW_WEIGHTS overrides it."""
    return Path(
        os.environ.get("MAMMOVIEW_WEIGHTS") or user_cache_path("mammoview", appauthor=False) / MODEL_REVISION
    )


def _verify_and_cache(path: Path, origin: str) -> None:
    """Copy `path` to the cache if it has the pinned size and SHA-256.

    Stored features depend on every weight. `origin` names the file in the `WeightsError`.
    """
    if (
        path.stat().st_size != WEIGHTS_SIZE_BYTES
        or hashlib.sha256(content := path.read_bytes()).hexdigest() != WEIGHTS_SHA256
    ):
        raise WeightsError(
            f"{origin} is incomplete, or is not {MODEL_REPOSITORY} at revision {MODEL_REVISION[:7]}."
        )
    if not (target := get_cache_directory() / WEIGHTS_FILE_NAME).exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, content)
