"""The `mammoview` command line.

Each subcommand is a module of the same name, with `configure_parser(parser)` and `run_command(arguments)`.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from mammoview.errors import get_user_message

COMMANDS = {
    "query": "look up the most similar known cases",
    "segment": "write the masks of each preprocessing step",
    "features": "print named feature values as CSV",
    "library": "build, download, edit or describe a case library",
    "evaluate": "score lookup and masks under the strict protocol",
    "studies": "show how files group into patients and studies, and what hangs",
    "pacs": "search a PACS, retrieve studies from it and send results to it",
    "marks": "print the annotations that are saved on an image",
    "info": "describe an image",
    "render": "write an image as it is first displayed",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the subcommand in `argv`, or else open the window, and return the exit status.

    Errors that the user can correct are printed to standard error with status 1. Ctrl+C gives status 130.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        # On Windows, redirected output uses a code page that cannot encode most scripts.
        sys.stdout.reconfigure(errors="backslashreplace")
    command_arguments = list(sys.argv[1:] if argv is None else argv)
    if command_arguments and command_arguments[0] in COMMANDS:
        name = command_arguments.pop(0)
        parser = argparse.ArgumentParser(prog=f"mammoview {name}", description=COMMANDS[name])
    else:
        name = "window"
        parser = argparse.ArgumentParser(
            prog="mammoview",
            description="Open the viewer. Research and teaching; not for diagnosis.",
            epilog="commands:\n"
            + "\n".join(f"  {command_name:<10}{summary}" for command_name, summary in COMMANDS.items()),
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
    try:
        # Import only the requested subcommand, to minimize startup time.
        command = import_module(f"mammoview.cli.{name}")
        command.configure_parser(parser)
        return int(command.run_command(parser.parse_args(command_arguments)))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if (message := get_user_message(error)) is None:
            raise
        print(f"mammoview: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
