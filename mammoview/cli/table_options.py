"""The options that map a table's headings and values to mammoview's columns."""

import argparse

from mammoview.sources.tables.mapping import TableMapping


def add_table_options(parser: argparse.ArgumentParser, *, is_case_table: bool = True) -> None:
    """Add the table mapping options to `parser`.

    `--keep-column` and `--issuer` are added only if `is_case_table`, since a table of points is not stored.
    """
    group = parser.add_argument_group("reading a table as it is")
    group.add_argument(
        "--column",
        action="append",
        default=[],
        type=_parse_column_mapping,
        metavar="HEADING=COLUMN",
        help="what a heading means, as in Seite=side; HEADING=ignore leaves it out",
    )
    group.add_argument(
        "--value",
        action="append",
        default=[],
        type=_parse_value_mapping,
        metavar="COLUMN:TEXT=MEANING",
        help="what a cell's text means, as in pathology:1=malignant or pathology:pending=unknown",
    )
    group.add_argument(
        "--file-pattern", metavar="PATTERN", help="make each path from cells, as in images/{patient}/{id}.dcm"
    )
    group.add_argument(
        "--xy",
        type=lambda text: text.replace("center", "centre"),
        choices=("centre", "corner"),
        help="whether x and y are a box's centre or its top left corner",
    )
    parser.set_defaults(keep_column=[], issuer=None)
    if is_case_table:
        group.add_argument(
            "--keep-column",
            action="append",
            metavar="HEADING",
            help="store this column, though it is not known to be clinical",
        )
        group.add_argument(
            "--issuer",
            metavar="NAME",
            help="issuer of the patient IDs; tables with the same issuer share them",
        )


def build_table_mapping(arguments: argparse.Namespace) -> TableMapping:
    """Return the `TableMapping` specified by the arguments of `add_table_options`."""
    return TableMapping(
        columns={column: heading for heading, column in arguments.column if column != "ignore"},
        values=dict(arguments.value),
        retained=tuple(arguments.keep_column),
        ignored=tuple(heading for heading, column in arguments.column if column == "ignore"),
        file_pattern=arguments.file_pattern,
        xy=arguments.xy,
        issuer=arguments.issuer,
    )


def _parse_column_mapping(text: str) -> tuple[str, str]:
    heading, _, column = (part.strip() for part in text.rpartition("="))
    if not heading or not column:
        raise argparse.ArgumentTypeError(f"expected HEADING=COLUMN, as in Seite=side, got {text!r}")
    return heading, column.lower()


def _parse_value_mapping(text: str) -> tuple[tuple[str, str], str]:
    cell, _, meaning = (part.strip() for part in text.rpartition("="))
    column, colon, cell_text = (part.strip() for part in cell.partition(":"))
    if not (column and colon and meaning):
        raise argparse.ArgumentTypeError(
            f"expected COLUMN:TEXT=MEANING, as in pathology:1=malignant, got {text!r}"
        )
    return (column, cell_text), meaning
