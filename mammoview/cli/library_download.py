"""`mammoview library download`: download a public collection and build a library from it.

The caller's parser defines `arguments.library` and the build options. It also sets `arguments.build` to a
function that takes the arguments and the `SourceEntries` and returns the exit status.
"""

import argparse
import sys
from pathlib import Path

from platformdirs import user_data_path

from mammoview.cli import library_cases
from mammoview.cli.console import show_progress_bar
from mammoview.errors import SourceError
from mammoview.library.whole_images import select_whole_images
from mammoview.sources import mias
from mammoview.sources.cbis import download as cbis_download
from mammoview.sources.mias import download as mias_download
from mammoview.store import LibrarySnapshot


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `library download` to `parser`."""
    parser.add_argument(
        "collection",
        nargs="?",
        type=str.lower,
        choices=("mias", "cbis-ddsm"),
        default="mias",
        help="(default: mias)",
    )
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument(
        "--all", action="store_true", help="CBIS-DDSM's whole images instead of its lesion crops"
    )
    scope.add_argument(
        "--whole-image", nargs="+", metavar="CASE", help="replace these CBIS-DDSM crops by their whole images"
    )
    parser.add_argument("--accept-licence", "--accept-license", action="store_true", help="do not ask")
    parser.add_argument("--folder", type=Path, help="where to save mini-MIAS's archive or CBIS-DDSM's tables")
    parser.add_argument(
        "--url", help="a mirror of mini-MIAS's archive, or of the NBIA service with CBIS-DDSM"
    )
    parser.add_argument("--bucket-url", help="a mirror of the Imaging Data Commons' S3 bucket")
    parser.add_argument("--index-url", help="a mirror of the Imaging Data Commons' SQL endpoint")
    parser.add_argument("--tables-url", help="a mirror of CBIS-DDSM's tables")


def run_command(arguments: argparse.Namespace) -> int:
    """Download the collection after its license is accepted, and return the exit status."""
    directory = arguments.folder or user_data_path("mammoview", appauthor=False)
    return (
        _download_mias(arguments, directory)
        if arguments.collection == "mias"
        else _download_cbis(arguments, directory)
    )


def _download_mias(arguments: argparse.Namespace, directory: Path) -> int:
    if arguments.whole_image:
        raise SourceError("--whole-image applies to CBIS-DDSM: use `library download cbis-ddsm`.")
    _confirm_license(arguments, mias_download.LICENSE_TEXT, "Do you accept this licence?")
    with show_progress_bar() as progress:
        archive = mias_download.download_mias(
            directory, url=arguments.url or mias_download.DOWNLOAD_URL, progress=progress
        )
        print(archive)
        if not arguments.library:
            return 0
        entries = mias.read_entries(archive, progress=progress)
    return int(arguments.build(arguments, entries))


def _download_cbis(arguments: argparse.Namespace, directory: Path) -> int:
    if not arguments.library:
        raise SourceError("CBIS-DDSM goes straight into a library, so name one with -o.")
    with show_progress_bar() as progress:
        choices = cbis_download.fetch_download_choices(
            directory, build_service_urls(arguments), progress=progress
        )
    if arguments.whole_image:
        cases = library_cases.resolve_cases(LibrarySnapshot.open(arguments.library), arguments.whole_image)
        plan = select_whole_images(choices, cases)
    else:
        plan = choices.whole_images if arguments.all else choices.crops
    size_text = f"{plan.summary} What the library has from an earlier download is skipped."
    _confirm_license(
        arguments, f"{cbis_download.LICENSE_TEXT}\n\n{size_text}", "Accept the licence and download this?"
    )
    return int(arguments.build(arguments, plan.entries))


def build_service_urls(arguments: argparse.Namespace) -> cbis_download.ServiceUrls:
    """Return the URLs for CBIS-DDSM. If a service has a mirror, one without a mirror is not used."""
    defaults = cbis_download.DEFAULT_URLS
    has_idc_mirror = arguments.bucket_url or arguments.index_url
    uses_idc = has_idc_mirror or not arguments.url
    return cbis_download.ServiceUrls(
        tables=arguments.tables_url or defaults.tables,
        idc_index=(arguments.index_url or defaults.idc_index) if uses_idc else None,
        idc_bucket=(arguments.bucket_url or defaults.idc_bucket) if uses_idc else None,
        nbia=arguments.url or (None if has_idc_mirror else defaults.nbia),
    )


def _confirm_license(arguments: argparse.Namespace, terms: str, question: str) -> None:
    print(terms, end="\n\n", file=sys.stderr)
    if not arguments.accept_licence:
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise SourceError("No image was downloaded: answer yes, or pass --accept-licence, to accept.")
