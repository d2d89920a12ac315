"""A synchronous observer mechanism without Qt."""

from collections.abc import Callable


class Event[*Arguments]:
    """An event whose listeners are called synchronously, in connection order."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[*Arguments], object]] = []

    def connect(self, listener: Callable[[*Arguments], object]) -> None:
        """Add `listener`. It is strongly referenced for the lifetime of the event."""
        self._listeners.append(listener)

    def emit(self, *arguments: *Arguments) -> None:
        """Call each listener with `arguments`."""
        for listener in tuple(self._listeners):
            listener(*arguments)
