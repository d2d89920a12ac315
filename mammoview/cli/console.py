"""Progress bars and messages on standard error, and batches that continue after a bad file."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from time import monotonic

from mammoview.errors import ImageError, RegionError, get_user_message, is_out_of_memory
from mammoview.values import ProgressCallback
from mammoview.values.progress import FRACTIONAL_TOTAL

_PROGRESS_DELAY_S = 0.5
_PERCENTAGE_BAR_FORMAT = "{l_bar}{bar}| [{elapsed}<{remaining}]"


@contextmanager
def show_progress_bar() -> Iterator[ProgressCallback]:
    """Yield a progress callback that shows a bar for each task that outlasts `_PROGRESS_DELAY_S`."""
    current_task, last_done, start_time, bar = "", 0, 0.0, None

    def update_bar(task: str, done: int, total: int) -> None:
        nonlocal current_task, last_done, start_time, bar
        if task != current_task or done < last_done:
            close_bar()
            current_task, start_time = task, monotonic()
        last_done = done
        if bar is not None:
            bar.total = total
            bar.update(done - bar.n)
        elif monotonic() - start_time > _PROGRESS_DELAY_S:
            from tqdm import tqdm

            bar_format, interval_s = (
                _PERCENTAGE_BAR_FORMAT if total == FRACTIONAL_TOTAL else None,
                0.1 if sys.stderr.isatty() else 5,
            )
            bar = tqdm(desc=task, total=total, initial=done, mininterval=interval_s, bar_format=bar_format)

    def close_bar() -> None:
        nonlocal bar
        if bar is not None:
            bar.close()
        bar = None

    try:
        yield update_bar
    finally:
        close_bar()


def print_messages(*messages: str) -> None:
    """Print each message to standard error, prefixed with the program name."""
    for message in messages:
        print(f"mammoview: {message}", file=sys.stderr)


def process_batch[Item](
    items: Iterable[Item], process_item: Callable[[Item], None], get_name: Callable[[Item], str] = str
) -> int:
    """Call `process_item` on each item and return the exit status, which is 1 if any item failed.

    An ImageError, RegionError or out-of-memory error is printed with `get_name(item)`. Other exceptions
    propagate.
    """
    status = 0
    for item in items:
        try:
            process_item(item)
        except Exception as error:
            if not (isinstance(error, ImageError | RegionError) or is_out_of_memory(error)):
                raise
            print_messages(f"{get_name(item)}: {get_user_message(error)}")
            status = 1
    return status
