"""`mammoview [FILE|FOLDER ...]`: open the main window."""

import argparse
from pathlib import Path

from mammoview.errors import MammoviewError
from mammoview.gui.system_libraries import check_system_libraries
from mammoview.session.pacs.study_request import StudyRequest


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of the default command to `parser`."""
    parser.add_argument(
        "paths", nargs="*", type=Path, metavar="FILE|FOLDER", help="images, directories or a DICOMDIR"
    )
    parser.add_argument("--demo", action="store_true", help="use synthetic images; needs no network")
    parser.add_argument(
        "--library", type=Path, metavar="LIB", help="the library in which cases are looked up"
    )
    pacs_group = parser.add_argument_group("a study from a PACS")
    pacs_group.add_argument("--server", metavar="S", help="a saved name or an address")
    pacs_group.add_argument("--accession", metavar="N", help="the study's accession number")
    pacs_group.add_argument("--study", metavar="UID", help="the study's UID")
    parser.add_argument(
        "--self-test", action="store_true", help="check the decoders, the model and a demo lookup, and exit"
    )


def run_command(arguments: argparse.Namespace) -> int:
    """Run the window, or the self-test, and return the exit status."""
    if arguments.self_test:
        return _run_self_test()
    study, study_options = None, (arguments.server, arguments.accession, arguments.study)
    if study_options != (None, None, None):
        study = StudyRequest(*(value or "" for value in study_options))
        if arguments.paths:
            raise MammoviewError("give either files or a PACS study (--server), not both")
    check_system_libraries()
    try:
        from mammoview.gui.app import run_application
    except ImportError as error:
        raise MammoviewError(f"Qt cannot be loaded: {error}") from error
    return run_application(arguments.paths, library=arguments.library, demo=arguments.demo, study=study)


def _run_self_test() -> int:
    from mammoview.session.self_test import run_self_test

    status = 0
    for name, passed, detail in run_self_test():
        print(f"{'ok' if passed else 'FAILED':<7}{name}: {detail}", flush=True)
        status |= not passed
    return status
