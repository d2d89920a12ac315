"""Build an installer into dist/: `python packaging/build.py linux|windows|macos`.

Every installer holds the same directory: conda-forge's relocatable CPython with mammoview's wheels.
Nothing is frozen, so no decoder is lost, worker processes start as usual, and Qt's libraries can be replaced.
"""

import argparse
import shutil
import subprocess
import sys
import venv
from importlib import import_module
from pathlib import Path

from bundled_library import get_pack_size
from targets import MAX_BYTES, PACKAGING_DIRECTORY, ROOT, TARGETS, Build, run_command


def main() -> None:
    """Build the installers of the target named on the command line, and check their size."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument(
        "--fast", action="store_true", help="compress lightly, for test builds; no size limit"
    )
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="default: dist/")
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path.home() / ".cache" / "mammoview-packaging",
        help="for build tools, downloads and intermediate files (default: ~/.cache/mammoview-packaging)",
    )
    parser.add_argument(
        "--library", type=Path, metavar="PACK", help="a pack of public cases, searched from the first start"
    )
    arguments = parser.parse_args()
    max_bytes = MAX_BYTES + (get_pack_size(arguments.library) if arguments.library else 0)
    build = Build(
        TARGETS[arguments.target],
        arguments.cache.resolve(),
        arguments.out.resolve(),
        arguments.fast,
        arguments.library,
    )
    if sys.platform != build.target.host_platform:
        raise SystemExit(f"The {arguments.target} installer is built on {build.target.host_platform}.")
    for program, package in build.target.programs.items():
        if not shutil.which(program):
            raise SystemExit(f"{program} is needed. Install {package}.")
    tools = build.cache_directory / "tools"
    if Path(sys.prefix) != tools:
        _rerun_with_tools(tools)

    shutil.rmtree(build.work_directory, ignore_errors=True)
    build.work_directory.mkdir(parents=True)
    build.output_directory.mkdir(parents=True, exist_ok=True)
    for installer in import_module(arguments.target).build_installers(build):
        size = installer.stat().st_size
        if size > max_bytes and not build.fast:
            raise SystemExit(f"{installer} has {size / 1e6:.0f} MB, over the limit of {max_bytes / 1e6:.0f}.")
        print(f"{shutil.move(installer, build.output_directory / installer.name)}  {size / 1e6:.0f} MB")


def _rerun_with_tools(tools: Path) -> None:
    """Run this script again in the virtual environment `tools`, and exit with its status."""
    python = tools / "bin" / "python"
    if not (tools / "bin" / "pip").exists():
        venv.create(tools, with_pip=True, symlinks=True)
    run_command(
        python, "-m", "pip", "install", "--quiet", "--requirement", PACKAGING_DIRECTORY / "requirements.txt"
    )
    raise SystemExit(subprocess.call([python, __file__, *sys.argv[1:]]))


if __name__ == "__main__":
    main()
