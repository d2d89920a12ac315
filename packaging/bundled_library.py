"""Add a library pack and its credits to the application directory."""

from pathlib import Path

from targets import install_file, run_command

MAX_PACK_BYTES = 1_000_000_000
"""NSIS cannot write a setup program above 2 GB."""

_VERIFY_PACK_SCRIPT = """
import sys
from pathlib import Path
from mammoview.errors import LibraryError
from mammoview.library.pack_terms import verify_distributable_pack
try:
    Path(sys.argv[2]).write_text("\\n\\n".join(verify_distributable_pack(Path(sys.argv[1]))) + "\\n", "utf-8")
except LibraryError as error:
    sys.exit(str(error))
"""


def get_pack_size(pack: Path) -> int:
    """Return the size of `pack` in bytes; exit if it is not a file or exceeds `MAX_PACK_BYTES`."""
    if not pack.is_file():
        raise SystemExit(f"--library takes a file that `mammoview library pack` wrote, got {pack}")
    if (size := pack.stat().st_size) > MAX_PACK_BYTES:
        raise SystemExit(f"{pack} has {size / 1e6:.0f} MB, over the limit of {MAX_PACK_BYTES / 1e6:.0f}.")
    return size


def install_pack(pack: Path, python: Path, site_packages: Path, licences_directory: Path) -> None:
    """Copy `pack` into the installed package, and write its credits to `licences_directory`.

    Exits unless the mammoview of `python` can read the pack and finds it distributable.
    """
    run_command(python, "-IBc", _VERIFY_PACK_SCRIPT, pack, licences_directory / "library.txt")
    install_file(pack, site_packages / "mammoview" / "resources" / "libraries" / f"{pack.stem}.mvpack")
