"""`mammoview library pack` and `unpack`: a library as one verified file."""

import argparse
from pathlib import Path

from mammoview.cli.console import print_messages, show_progress_bar
from mammoview.library.pack_terms import format_patient_data_warning, list_credits
from mammoview.store.pack_index import PackIndex
from mammoview.store.packing import write_pack
from mammoview.store.unpacking import unpack_library
from mammoview.values.packs import PACK_SUFFIX


def configure_pack(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `library pack` to `parser`."""
    parser.add_argument("directory", nargs="?", type=Path, metavar="LIB", help="the same as --library")
    parser.add_argument(
        "-o", "--out", dest="pack", type=Path, metavar="PACK", required=True, help=f"a {PACK_SUFFIX} file"
    )
    parser.set_defaults(usage_error=parser.error)


def run_pack(arguments: argparse.Namespace) -> int:
    """Write a library as a pack and return the exit status."""
    library_path = arguments.library or arguments.directory or arguments.usage_error("name a library")
    with show_progress_bar() as progress:
        index = write_pack(library_path, arguments.pack, progress=progress)
    _print_summary("Packed", arguments.pack, arguments.pack, index)
    return 0


def configure_unpack(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `library unpack` to `parser`."""
    parser.add_argument("pack", type=Path, metavar="PACK", help="a file that `library pack` wrote")


def run_unpack(arguments: argparse.Namespace) -> int:
    """Restore a pack as a new library and return the exit status."""
    with show_progress_bar() as progress:
        index = unpack_library(arguments.pack, arguments.library, progress=progress)
    _print_summary("Unpacked", arguments.pack, arguments.library, index)
    return 0


def _print_summary(verb: str, pack_path: Path, destination: Path, index: PackIndex) -> None:
    case_count, size_mb = sum(index.case_counts.values()), pack_path.stat().st_size / 1e6
    print(
        f"{verb} and verified {case_count} image{'s' * (case_count != 1)} ({size_mb:,.1f} MB): {destination}"
    )
    for credit in list_credits(index):
        print(credit)
    if index.is_patient_data:
        print_messages(format_patient_data_warning(pack_path))
