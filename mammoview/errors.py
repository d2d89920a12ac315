"""Exception types whose messages can be displayed to the user unchanged."""


class MammoviewError(Exception):
    """Base class of errors that the user can correct. The message names the cause."""


class ImageError(MammoviewError):
    """A file that cannot be read as a mammogram."""


class NoBreastError(ImageError):
    """A readable image with no breast in it."""


class RegionError(MammoviewError):
    """A point or circle that does not lie on the breast."""


class SourceError(MammoviewError):
    """An archive, directory, table or download from which cases cannot be read."""


class LibraryError(MammoviewError):
    """A library that cannot be opened, written or searched as requested."""


class SelectionError(MammoviewError):
    """A feature selection method that cannot run on this library, or that selects no features."""


class WeightsError(MammoviewError):
    """The model weights are missing or are not the expected ones."""


class CancelledError(Exception):
    """Raised by a progress callback to stop the work that called it."""


OUT_OF_MEMORY_MESSAGE = "There is not enough memory for this. Close other programs or images, and try again."
# OpenCV, ONNX Runtime, the dynamic loader and `threading` report allocation failure only in the message.
_OUT_OF_MEMORY_PATTERNS = (
    *("Insufficient memory", "Failed to allocate", "bad_alloc", "bad allocation", "Cannot allocate memory"),
    *("failed to map segment", "can't start new thread"),
)


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` reports a failed memory allocation."""
    return isinstance(error, MemoryError) or any(pattern in str(error) for pattern in _OUT_OF_MEMORY_PATTERNS)


def get_user_message(error: BaseException) -> str | None:
    """Return the message to display for `error`, or None if it indicates a bug."""
    if isinstance(error, MammoviewError):
        return str(error)
    if is_out_of_memory(error):
        return OUT_OF_MEMORY_MESSAGE
    return str(error) if isinstance(error, OSError) else None
