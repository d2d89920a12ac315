"""`mammoview pacs`: query a PACS, retrieve studies from it and send files to it."""

import argparse
import getpass
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from mammoview.cli.console import print_messages, show_progress_bar
from mammoview.errors import MammoviewError
from mammoview.pacs.connection_test import check_connection
from mammoview.pacs.retrieval import retrieve_study
from mammoview.pacs.search import search_studies
from mammoview.pacs.send import prepare_send_batch, send_batch
from mammoview.pacs.servers import (
    LoginMethod,
    PacsServer,
    RetrieveMethod,
    load_servers,
    remove_server,
    resolve_server,
    save_server,
)
from mammoview.pacs.study_query import StudyQuery, StudyRecord, parse_date_range

_ADDRESS_HELP = "dicom://AETITLE@HOST:PORT (dicoms:// for TLS), or the address of a DICOMweb service"


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the subcommands of `mammoview pacs` to `parser`."""
    subparsers = parser.add_subparsers(required=True, metavar="ACTION")

    def add_subcommand(
        name: str, handler: Callable[[argparse.Namespace], int], summary: str, *, connects: bool = True
    ) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(action=handler)
        if connects:
            subparser.add_argument(
                "--server", required=True, metavar="S", help=f"a saved name, {_ADDRESS_HELP}"
            )
            _add_connection_options(subparser)
        return subparser

    add_subcommand("echo", _run_echo, "test the connection, and say what to tell the administrator")
    find_parser = add_subcommand("find", _run_find, "list studies")
    find_parser.add_argument("--patient-id", default="", metavar="ID")
    find_parser.add_argument(
        "--name", dest="patient_name", default="", metavar="NAME", help="or its beginning"
    )
    find_parser.add_argument("--accession", default="", metavar="N")
    date_group = find_parser.add_mutually_exclusive_group()
    date_group.add_argument(
        "--date", metavar="D[-D]", help="a day or a range of days, as 20240131 or 2024-01-31"
    )
    date_group.add_argument("--today", action="store_true", help="today's mammograms")
    find_parser.add_argument("--json", action="store_true", help="one line of JSON for each study")
    get_parser = add_subcommand("get", _run_get, "retrieve a study into a directory")
    get_parser.add_argument("--study", required=True, metavar="UID")
    get_parser.add_argument("--patient-id", default="", metavar="ID", help="accept only this patient's")
    get_parser.add_argument("-o", "--output", required=True, type=Path, metavar="DIR")
    add_subcommand("send", _run_send, "store DICOM files in the PACS").add_argument(
        "files", nargs="+", type=Path, metavar="FILE"
    )
    save_parser = add_subcommand(
        "save", _run_save, "save a server under a name, also for the window", connects=False
    )
    save_parser.add_argument("name", metavar="NAME")
    save_parser.add_argument("address", metavar="ADDRESS", help=_ADDRESS_HELP)
    save_parser.add_argument(
        "--login", choices=get_args(LoginMethod), help="asks for the secret, and stores it in the keyring"
    )
    save_parser.add_argument("--user", help="the user name that goes with a password")
    _add_connection_options(save_parser)
    add_subcommand("servers", _run_servers, "list the saved servers", connects=False)
    add_subcommand(
        "remove", _run_remove, "delete a saved server and its secret", connects=False
    ).add_argument("name")


def _add_connection_options(parser: argparse.ArgumentParser) -> None:
    def to_absolute_path(text: str) -> str:
        return str(Path(text).absolute())

    group = parser.add_argument_group("connection")
    group.add_argument(
        "--calling-ae", metavar="TITLE", help=f"this computer's AE title ({PacsServer.calling_ae})"
    )
    group.add_argument(
        "--method", choices=get_args(RetrieveMethod), help="C-GET, C-MOVE, or the first that is offered"
    )
    group.add_argument(
        "--receive-port", type=int, metavar="N", help=f"for C-MOVE ({PacsServer.receive_port})"
    )
    group.add_argument(
        "--sender", dest="senders", action="append", metavar="AETITLE@HOST", help="may deliver a C-MOVE too"
    )
    group.add_argument(
        "--ca-file", type=to_absolute_path, metavar="PEM", help="the authority of the server's certificate"
    )
    group.add_argument(
        "--certificate-file", type=to_absolute_path, metavar="PEM", help="this computer's certificate"
    )
    group.add_argument(
        "--key-file", type=to_absolute_path, metavar="PEM", help="its key, if that is a separate file"
    )
    group.add_argument("--timeout", type=float, metavar="SECONDS", help=f"of silence ({PacsServer.timeout})")


def run_command(arguments: argparse.Namespace) -> int:
    """Run the selected subcommand and return its exit status."""
    return int(arguments.action(arguments))


def _get_connection_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the connection options that were passed, as keyword arguments of `PacsServer`."""
    options = {
        "calling_ae": arguments.calling_ae,
        "method": arguments.method,
        "receive_port": arguments.receive_port,
        "senders": arguments.senders and tuple(arguments.senders),
        "ca_file": arguments.ca_file,
        "certificate_file": arguments.certificate_file,
        "key_file": arguments.key_file,
        "timeout": arguments.timeout,
    }
    return {name: value for name, value in options.items() if value is not None}


def _resolve_server(arguments: argparse.Namespace) -> PacsServer:
    return replace(resolve_server(arguments.server), **_get_connection_options(arguments))


def _run_echo(arguments: argparse.Namespace) -> int:
    report = check_connection(_resolve_server(arguments))
    print(*report.messages, sep="\n", file=sys.stdout if report.is_reachable else sys.stderr)
    return int(not report.is_reachable)


def _run_find(arguments: argparse.Namespace) -> int:
    start_date, end_date = parse_date_range(arguments.date) if arguments.date is not None else (None, None)
    query = (
        StudyQuery.for_todays_mammograms()
        if arguments.today
        else StudyQuery(start_date=start_date, end_date=end_date)
    )
    query = replace(
        query,
        patient_id=arguments.patient_id,
        patient_name=arguments.patient_name,
        accession_number=arguments.accession,
    )
    with show_progress_bar() as progress:
        listing = search_studies(_resolve_server(arguments), query, progress)
    for record in map(_serialize_study, listing.studies):
        print(json.dumps(record) if arguments.json else _format_study(record))
    if listing.truncation_reason:
        print_messages(f"there may be more studies, so narrow the search: {listing.truncation_reason}")
    elif not listing.studies:
        print_messages("no study matches the search")
    return int(bool(listing.truncation_reason))


def _serialize_study(study: StudyRecord) -> dict[str, Any]:
    identity = study.identity
    return {
        "study_uid": study.uid,
        "patient_id": identity.patient_id,
        "name": identity.patient_name,
        "birth_date": identity.birth_date and identity.birth_date.isoformat(),
        "date": identity.study_date and identity.study_date.isoformat(),
        "accession": identity.accession_number,
        "description": study.description or None,
        "modalities": list(study.modalities),
        "instances": study.instance_count,
    }


def _format_study(record: dict[str, Any]) -> str:
    keys = ("date", "name", "patient_id", "accession", "description", "study_uid")
    return _strip_control_characters("  ".join(record[key] or "-" for key in keys))


def _strip_control_characters(text: str) -> str:
    """Replace unprintable characters with spaces, so that remote text cannot control the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _run_get(arguments: argparse.Namespace) -> int:
    if not arguments.study:
        raise MammoviewError("--study is empty: give the Study Instance UID")
    query = StudyQuery(arguments.patient_id, study_uid=arguments.study)
    with show_progress_bar() as progress:
        retrieved = retrieve_study(_resolve_server(arguments), query, arguments.output, progress=progress)
    print(*retrieved.paths, sep="\n")
    if retrieved.errors:
        print_messages(f"the study is incomplete: {'; '.join(retrieved.errors)}")
    return int(not retrieved.is_complete)


def _run_send(arguments: argparse.Namespace) -> int:
    batch = prepare_send_batch(_resolve_server(arguments), arguments.files)
    print(_strip_control_characters(f"Sending {batch.summary}"), flush=True)
    with show_progress_bar() as progress:
        receipt = send_batch(batch, progress)
    print_messages(*(f"{path} was not stored: {cause}" for path, cause in receipt.errors_by_path.items()))
    print(f"Stored {len(receipt.stored_paths)} of {len(batch.files)}.")
    return int(bool(receipt.errors_by_path))


def _run_save(arguments: argparse.Namespace) -> int:
    login: LoginMethod = arguments.login or ("password" if arguments.user else "none")
    server = PacsServer(
        arguments.address,
        arguments.name,
        login=login,
        user=arguments.user or "",
        **_get_connection_options(arguments),
    )
    secret = None
    if server.login != "none":
        prompt = f"{server.login.capitalize()}: "
        secret = getpass.getpass(prompt) if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
    save_server(server, secret)
    return 0


def _run_servers(arguments: argparse.Namespace) -> int:
    for name, server in load_servers().items():
        print(f"{name}  {server.address}" + f"  (with a {server.login})" * (server.login != "none"))
    return 0


def _run_remove(arguments: argparse.Namespace) -> int:
    remove_server(arguments.name)
    return 0
