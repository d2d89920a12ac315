"""Suspension of the cyclic garbage collector during bulk deserialization."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_FREEZE_THRESHOLD = 100_000


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the garbage collector within the block.

    Deserialized values form no cycles, and scanning them takes twice as long as building them.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > _FREEZE_THRESHOLD and not gc.get_freeze_count():
                # Move the new objects to the oldest generation unscanned, which saves three scans.
                gc.freeze()
                gc.unfreeze()
            gc.enable()
