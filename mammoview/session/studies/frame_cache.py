"""Cache and prefetching of the frames of the stack that is being scrolled."""

from collections.abc import Callable
from contextlib import suppress

from mammoview.errors import ImageError
from mammoview.images.stacks import read_frame
from mammoview.session.jobs import JobScheduler
from mammoview.values import ProgressCallback
from mammoview.values.image import Mammogram

MAX_CACHE_BYTES = 1 << 30
"""The limit on stored pixels: about 100 frames of 5 MP. More distant frames are decoded on demand."""


class FrameCache:
    """The decoded frames of a single stack, prefetched outwards from the displayed frame."""

    def __init__(self, jobs: JobScheduler, prepare_display: Callable[[Mammogram], object]) -> None:
        self._jobs, self._prepare_display = jobs, prepare_display
        self._decoded_frames: dict[int, Mammogram] = {}

    def request_frame(
        self,
        displayed_frame: Mammogram,
        frame_index: int,
        on_result: Callable[[Mammogram], None],
        on_error: Callable[[str], None],
    ) -> None:
        """Pass frame `frame_index` of the stack of `displayed_frame` to `on_result`, at once if it is
        cached.
        """
        if self._decoded_frames.get(displayed_frame.frame_index) is not displayed_frame:
            self._start_prefetch(displayed_frame)
        if frame_index in self._decoded_frames:
            self._jobs.cancel_jobs("frame")
            return on_result(self._decoded_frames[frame_index])
        decoded_frames, prepare_display = self._decoded_frames, self._prepare_display

        def decode_frame(progress: ProgressCallback) -> Mammogram:
            return _decode_frame(decoded_frames, displayed_frame, frame_index, prepare_display)

        self._jobs.submit_job(
            "frame", decode_frame, on_result, on_error=on_error, let_running_job_finish=True
        )

    def clear_frames(self) -> None:
        """Cancel decoding and empty the cache."""
        self._jobs.cancel_jobs("frame", "stack")
        self._decoded_frames = {}

    def _start_prefetch(self, displayed_frame: Mammogram) -> None:
        self.clear_frames()
        decoded_frames, prepare_display = self._decoded_frames, self._prepare_display
        decoded_frames[displayed_frame.frame_index] = displayed_frame
        frame_indices = sorted(
            range(displayed_frame.header.frame_count),
            key=lambda frame_index: abs(frame_index - displayed_frame.frame_index),
        )
        frame_indices = frame_indices[: MAX_CACHE_BYTES // displayed_frame.pixels.nbytes]

        def decode_frames(progress: ProgressCallback) -> None:
            for decoded_count, frame_index in enumerate(frame_indices):
                progress("Loading the stack", decoded_count, len(frame_indices))
                with suppress(ImageError):  # Reported when the user scrolls to this frame.
                    _decode_frame(decoded_frames, displayed_frame, frame_index, prepare_display)

        self._jobs.submit_job("stack", decode_frames, lambda _: None, title="Loading the stack")


def _decode_frame(
    decoded_frames: dict[int, Mammogram],
    displayed_frame: Mammogram,
    frame_index: int,
    prepare_display: Callable[[Mammogram], object],
) -> Mammogram:
    """Return a frame, decoding it if needed and evicting the most distant one from a full cache."""
    if mammogram := decoded_frames.get(frame_index):
        return mammogram
    mammogram = read_frame(displayed_frame, frame_index)
    prepare_display(mammogram)
    mammogram = decoded_frames.setdefault(frame_index, mammogram)
    cached_indices = list(decoded_frames)
    if len(cached_indices) > 2 + MAX_CACHE_BYTES // mammogram.pixels.nbytes:
        decoded_frames.pop(max(cached_indices, key=lambda index: abs(index - frame_index)), None)
    return mammogram
