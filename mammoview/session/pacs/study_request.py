"""Identification of a PACS study by another program."""

from dataclasses import dataclass, field

from mammoview.errors import MammoviewError


@dataclass(frozen=True)
class StudyRequest:
    """A server with an accession number or Study Instance UID. Identifiers are omitted from `repr`."""

    server: str
    """A saved server's name, or an address."""
    accession: str = field(default="", repr=False)
    uid: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if not (self.server and (self.accession.strip() or self.uid)):
            raise MammoviewError("a study from a PACS needs --server, and --accession or --study")
        if "*" in self.accession or "?" in self.accession:
            raise MammoviewError("give the whole accession number: a wildcard could open another patient")
