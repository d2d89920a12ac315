"""`mammoview library`: build, extend, edit and describe a case library."""

import argparse
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mammoview.cli import library_cases, library_download, library_maintenance, library_packs
from mammoview.cli.console import print_messages, show_progress_bar
from mammoview.cli.json_output import serialize_case
from mammoview.cli.table_options import add_table_options, build_table_mapping
from mammoview.cli.weights import add_weights_option, ensure_weights
from mammoview.deidentification.review import mark_entry_reviewed
from mammoview.errors import ImageError
from mammoview.images.readers import read_header
from mammoview.images.validation import NotAnImageError
from mammoview.library import privacy_review, summary
from mammoview.library.build import build_from_entries
from mammoview.sources import source_readers
from mammoview.sources.entries import SourceEntries
from mammoview.store import LibrarySnapshot

# Verifying the checksums of a library of this size takes about a second.
_MAX_AUTO_VERIFY_BYTES = 500_000_000
_SOURCE_HELP = "a table of cases (.csv or .xlsx), a mini-MIAS archive or directory, or a copy of CBIS-DDSM"


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the subcommands of `mammoview library` to `parser`."""
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_subcommand(
        name: str,
        action: Callable[[argparse.Namespace], int],
        summary: str,
        *flags: str,
        required: bool = True,
    ) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.add_argument(
            *flags, "--library", dest="library", type=Path, metavar="LIB", required=required
        )
        subparser.set_defaults(action=action)
        return subparser

    build_parser = add_subcommand(
        "build", _run_build, "build a library, or resume or extend one", "-o", "--out"
    )
    build_parser.add_argument("source", type=Path, metavar="SOURCE", help=_SOURCE_HELP)

    add_parser = add_subcommand("add", _run_add, "add images to a library")
    add_parser.add_argument("source", type=Path, metavar="SOURCE", help=f"one image, {_SOURCE_HELP}")
    add_parser.add_argument(
        "views", nargs="*", type=Path, metavar="IMAGE", help="the rest of that image's study"
    )
    library_cases.configure_add(add_parser)

    summary = "download mini-MIAS or CBIS-DDSM and, with -o, build it"
    download_parser = add_subcommand("download", library_download.run_command, summary, "-o", required=False)
    library_download.configure_parser(download_parser)
    download_parser.set_defaults(build=_build_from_entries)

    for building_parser in (build_parser, add_parser, download_parser):
        building_parser.add_argument(
            "--jobs", type=_parse_positive_int, metavar="N", help="processes (default: one a core)"
        )
        building_parser.add_argument(
            "--scheduler", metavar="ADDRESS", help="analyse the images on this Dask cluster"
        )
        building_parser.add_argument(
            "--lesions-only", action="store_true", help="store full resolution only around annotated lesions"
        )
        building_parser.add_argument(
            "--text-reviewed",
            action="store_true",
            help="accept images whose declared burned-in text was not found: you saw none over the breast",
        )
        add_weights_option(building_parser)
    for table_parser in (build_parser, add_parser):
        add_table_options(table_parser)

    library_cases.configure_edit(add_subcommand("edit", library_cases.run_edit, "change a case's labels"))
    remove_parser = add_subcommand(
        "remove", library_cases.run_remove, "remove cases with their pixels and features"
    )
    remove_parser.add_argument("cases", nargs="+", metavar="CASE", help=library_cases.CASE_HELP)

    maintenance = library_maintenance
    maintenance.configure_history(
        add_subcommand("history", maintenance.run_history, "list a case's earlier labels")
    )
    maintenance.configure_undo(
        add_subcommand("undo", maintenance.run_undo, "undo the last change to a case's labels")
    )
    maintenance.configure_outline(
        add_subcommand("outline", maintenance.run_outline, "replace a case's outlines")
    )
    summary = "list and remove the file names and columns that release 0.1.0 stored"
    maintenance.configure_review(add_subcommand("review", maintenance.run_review, summary, required=False))

    summary = "write a library as one verified file"
    library_packs.configure_pack(add_subcommand("pack", library_packs.run_pack, summary, required=False))
    summary = "restore a pack as a new library"
    library_packs.configure_unpack(add_subcommand("unpack", library_packs.run_unpack, summary, "-o", "--out"))

    info_parser = add_subcommand(
        "info", _run_info, "describe a library and name its damaged files", required=False
    )
    info_parser.add_argument("folder", nargs="?", type=Path, metavar="LIB", help="the same as --library")
    info_parser.add_argument("--json", action="store_true")
    info_parser.add_argument("--cases", action="store_true", help="list every case")
    info_parser.add_argument("--check", action="store_true", help="verify all checksums, even above 500 MB")
    info_parser.set_defaults(usage_error=info_parser.error)


def run_command(arguments: argparse.Namespace) -> int:
    """Run the selected subcommand and return its exit status."""
    return int(arguments.action(arguments))


def _parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected an integer of 1 or more, got {text!r}")
    return int(text)


def _run_build(arguments: argparse.Namespace) -> int:
    with show_progress_bar() as progress:
        entries = source_readers.read_source_entries(
            arguments.source, mapping=build_table_mapping(arguments), progress=progress
        )
    return _build_from_entries(arguments, entries)


def _build_from_entries(arguments: argparse.Namespace, entries: SourceEntries) -> int:
    print_messages(*entries.notes)
    if arguments.text_reviewed:
        entries = replace(entries, items=tuple(map(mark_entry_reviewed, entries.items)))
    with show_progress_bar() as progress:
        ensure_weights(arguments, progress)
        worker_options = {"scheduler": arguments.scheduler, "jobs": arguments.jobs}
        report = build_from_entries(
            arguments.library,
            entries,
            lesions_only=arguments.lesions_only,
            progress=progress,
            **worker_options,
        )
    if report.added or report.updated or report.unchanged:
        library_cases.prepare_library(arguments)
        _warn_if_review_due(LibrarySnapshot.open(arguments.library))
    return library_cases.print_report(report)


def _run_add(arguments: argparse.Namespace) -> int:
    if arguments.views or _is_image(arguments.source) or library_cases.has_label_options(arguments):
        return library_cases.add_images(arguments)
    return _run_build(arguments)


def _is_image(path: Path) -> bool:
    """Return whether `path` is an image file, even an unreadable one, rather than a table or collection."""
    try:
        read_header(path)
    except NotAnImageError:
        return False
    except ImageError:
        return path.exists()
    return True


def _run_info(arguments: argparse.Namespace) -> int:
    store = LibrarySnapshot.open(
        arguments.library or arguments.folder or arguments.usage_error("name a library")
    )
    verify = arguments.check or store.size_bytes <= _MAX_AUTO_VERIFY_BYTES
    if verify:
        with show_progress_bar() as progress:
            store.verify_checksums(progress=progress)
    record = summary.summarize_library(store) | {"checked": verify, "swept": list(store.deleted_orphan_files)}
    if arguments.json:
        case_records = {"cases": [serialize_case(case) for case in store.cases]} if arguments.cases else {}
        print(json.dumps(record | case_records))
    else:
        for key, value in record.items():
            print(f"{key.replace('_', ' '):<16}{_format_info_value(key, value)}")
        for case in store.cases if arguments.cases else ():
            print(library_cases.format_case(case))
    print_messages(*store.deleted_orphan_files, *store.errors)
    _warn_if_review_due(store)
    return 1 if store.errors else 0


def _warn_if_review_due(store: LibrarySnapshot) -> None:
    if privacy_review.is_review_due(store):
        print_messages(
            "Release 0.1.0 stored file names and columns that may identify patients. See `library review`."
        )


def _format_info_value(key: str, value: Any) -> str:
    if key == "checked":
        return "every checksum" if value else "headers only; --check reads everything"
    if key in ("problems", "swept"):
        return str(len(value))
    if isinstance(value, dict):
        value = [f"{label} {count}" for label, count in value.items()]
    elif key == "tables":
        value = list(dict.fromkeys(table["name"] for table in value))
    return ", ".join(value) or "none" if isinstance(value, list) else f"{value}"
