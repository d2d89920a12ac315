"""HTTP download of public collections, using the system's certificates and proxy settings."""

import io
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

from mammoview.errors import SourceError

if TYPE_CHECKING:
    import httpx2

TIMEOUT_SECONDS = 30
RETRY_DELAYS_SECONDS: Sequence[float] = (2, 10, 30)
MAX_RETRY_AFTER_SECONDS = 300
"""A longer Retry-After fails the request instead of delaying it."""
_POLL_INTERVAL_SECONDS = 0.1

TransferCallback = Callable[[int], None]
"""Receives the size of each chunk, and 0 while waiting. It may raise to cancel."""


class TransientDownloadError(SourceError):
    """A connection error, server error or corrupt body, after which the same request may succeed."""


def download_to_stream(
    url: str, target: BinaryIO, *, max_bytes: int, on_progress: Callable[[int, int], None] = lambda *_: None
) -> None:
    """Write the body of `url` to `target`, in one attempt.

    `on_progress` receives the downloaded and total bytes (0 if unknown), and may raise to cancel. Raises
    TransientDownloadError for a retryable failure, and SourceError for any other, including a body larger
    than `max_bytes`.
    """
    with HttpClient().open_response(url) as response:
        for chunk in _iter_chunks(response, url, max_bytes):
            target.write(chunk)
            on_progress(response.num_bytes_downloaded, int(response.headers.get("Content-Length", 0)))


class HttpClient:
    """A thread-safe connection pool for one service. A Retry-After header delays all its threads."""

    def __init__(self) -> None:
        import httpx2

        self._client = httpx2.Client(timeout=TIMEOUT_SECONDS, follow_redirects=True)
        self._resume_time = 0.0
        weakref.finalize(self, self._client.close)

    @contextmanager
    def open_response(
        self,
        url: str,
        on_transfer: TransferCallback = lambda _: None,
        *,
        method: str = "GET",
        json_body: object = None,
    ) -> Iterator[httpx2.Response]:
        """Send one request once any Retry-After has elapsed, and yield its successful, unread response."""
        import httpx2

        while (delay := self._resume_time - time.monotonic()) > 0:
            if delay > MAX_RETRY_AFTER_SECONDS:
                raise SourceError(f"The server of {url} accepts no requests for {delay / 60:.0f} minutes.")
            _sleep_with_polling(delay, on_transfer)
        on_transfer(0)
        try:
            with self._client.stream(method, url, json=json_body) as response:
                if not response.is_success:
                    delay = parse_retry_after(response.headers.get("Retry-After", ""))
                    self._resume_time = max(self._resume_time, time.monotonic() + delay)
                    is_transient = (
                        response.is_server_error or response.status_code == httpx2.codes.TOO_MANY_REQUESTS
                    )
                    message = f"{url} answered {response.status_code} ({response.reason_phrase})."
                    raise TransientDownloadError(message) if is_transient else SourceError(message)
                yield response
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol) as error:
            raise SourceError(f"{url} is not a web address.") from error
        except httpx2.HTTPError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise TransientDownloadError(
                f"{url} could not be downloaded: {cause}. Check that this computer is online."
            ) from error

    def fetch_body(
        self, url: str, on_transfer: TransferCallback, *, max_bytes: int, json_body: object = None
    ) -> bytes:
        """Return the body of `url`, in one attempt. With `json_body`, the request is a POST."""
        method, body = "GET" if json_body is None else "POST", io.BytesIO()
        with self.open_response(url, on_transfer, method=method, json_body=json_body) as response:
            for chunk in _iter_chunks(response, url, max_bytes):
                on_transfer(body.write(chunk))
        return body.getvalue()


def call_with_retries[Result](
    attempt: Callable[[], Result], on_transfer: TransferCallback, *, max_retry_count: int | None = None
) -> Result:
    """Return `attempt()`, repeating it after a TransientDownloadError at `RETRY_DELAYS_SECONDS`."""
    import tenacity

    delays = RETRY_DELAYS_SECONDS[:max_retry_count]
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientDownloadError),
        stop=tenacity.stop_after_attempt(1 + len(delays)),
        wait=tenacity.wait_chain(*map(tenacity.wait_fixed, delays)),
        sleep=lambda seconds: _sleep_with_polling(seconds, on_transfer),
        reraise=True,
    )(attempt)


def parse_retry_after(header: str) -> float:
    """Return the delay in seconds of a Retry-After header, a number or an HTTP date, or 0 if invalid."""
    import urllib3

    try:
        return urllib3.Retry().parse_retry_after(header)
    except urllib3.exceptions.InvalidHeader, ValueError, OverflowError:
        return 0


def _iter_chunks(response: httpx2.Response, url: str, max_bytes: int) -> Iterator[bytes]:
    declared_bytes, received_bytes = int(response.headers.get("Content-Length", 0)), 0
    for chunk in response.iter_bytes():
        received_bytes += len(chunk)
        if max(declared_bytes, received_bytes) > max_bytes:
            raise SourceError(f"{url} offers more than {max_bytes // 10**6} MB, the download limit.")
        yield chunk


def _sleep_with_polling(seconds: float, on_transfer: TransferCallback) -> None:
    deadline = time.monotonic() + seconds
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        on_transfer(0)
        time.sleep(min(remaining_seconds, _POLL_INTERVAL_SECONDS))
