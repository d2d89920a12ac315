"""Entry point of mammoview.exe. It has no console, so errors are shown in a message box."""

import ctypes
import io
import runpy
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr

_MAX_MESSAGE_LENGTH = 2000
_ERROR_ICON = 0x10


def run_application(show_error: Callable[[str], object]) -> int:
    """Run mammoview and return 0, or pass the end of its stderr to `show_error` and return 1."""
    with redirect_stderr(io.StringIO()) as errors:
        try:
            runpy.run_module("mammoview", run_name="__main__", alter_sys=True)
        except SystemExit as system_exit:
            if not system_exit.code:
                return 0
        except Exception:
            traceback.print_exc()
        else:
            return 0
    show_error(
        errors.getvalue()[-_MAX_MESSAGE_LENGTH:]
        or r"mammoview failed. bin\mammoview.cmd --self-test says more."
    )
    return 1


if __name__ == "__main__":
    sys.exit(
        run_application(lambda text: ctypes.windll.user32.MessageBoxW(None, text, "mammoview", _ERROR_ICON))
    )
