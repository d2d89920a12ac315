"""A log of unexpected errors that holds no patient details."""

import platform
import traceback
from datetime import UTC, datetime
from pathlib import Path, PurePath

MAX_LOG_BYTES = 1_000_000


def format_redacted_traceback(error: BaseException) -> str:
    """Return the exception types and stack frames of `error` and its causes.

    Messages are omitted and paths are shortened, since either may contain patient details.
    """
    lines: list[str] = []
    visited_errors: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in visited_errors:
        lines.append(("Caused by " if visited_errors else "") + type(cause).__qualname__)
        for frame in traceback.extract_tb(cause.__traceback__):
            lines.append(f"  {'/'.join(PurePath(frame.filename).parts[-2:])}:{frame.lineno} in {frame.name}")
        visited_errors.append(cause)
        cause = cause.__cause__ or cause.__context__
    return "\n".join(lines)


def log_error(error: BaseException, log_path: Path) -> None:
    """Append the redacted traceback to `log_path`, first rotating a log larger than `MAX_LOG_BYTES`."""
    from importlib.metadata import version

    log_path.parent.mkdir(parents=True, exist_ok=True)
    if log_path.exists() and log_path.stat().st_size > MAX_LOG_BYTES:
        log_path.replace(log_path.with_suffix(".old"))
    timestamp = datetime.now(UTC).isoformat(timespec="seconds")
    with log_path.open("a", encoding="utf-8") as stream:
        heading = f"{timestamp} mammoview {version('mammoview')} on {platform.platform()}"
        stream.write(f"{heading}\n{format_redacted_traceback(error)}\n\n")
