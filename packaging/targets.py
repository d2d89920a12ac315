"""Target platforms, build settings and the file helpers that all build steps share."""

import os
import shutil
import subprocess
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

PACKAGING_DIRECTORY = Path(__file__).resolve().parent
ROOT = PACKAGING_DIRECTORY.parent
FILES = PACKAGING_DIRECTORY / "files"
ICON = ROOT / "resources" / "icon.png"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
VERSION = PROJECT["version"]

APP_ID = "mammoview"
"""The window's AppUserModelID. The Windows taskbar groups it with shortcuts of the same id."""

PYTHON = "3.14"
GLIBC = "2.34"
MACOS = "15.0"
MAX_BYTES = 320_000_000


@dataclass(frozen=True)
class Target:
    """A platform that an installer is built for."""

    name: str
    host_platform: str
    conda_platform: str
    conda_virtual_packages: Mapping[str, str]
    """The oldest system that the runtime must work on, as conda's virtual packages."""
    wheel_platform: str
    programs: Mapping[str, str]
    """The executables that the build host needs, each with the package that provides it."""

    def get_standard_library(self, runtime: Path) -> Path:
        """Return the standard library directory of `runtime`."""
        return runtime / ("Lib" if self.name == "windows" else f"lib/python{PYTHON}")

    def get_site_packages(self, runtime: Path) -> Path:
        """Return the site-packages directory of `runtime`."""
        return self.get_standard_library(runtime) / "site-packages"


TARGETS = {
    "linux": Target(
        name="linux",
        host_platform="linux",
        conda_platform="linux-64",
        conda_virtual_packages={"__glibc": GLIBC, "__unix": "0", "__linux": "5"},
        wheel_platform=f"x86_64-manylinux_{GLIBC.replace('.', '_')}",
        programs={"dpkg-deb": "dpkg", "xz": "xz-utils"},
    ),
    "windows": Target(
        name="windows",
        host_platform="linux",
        conda_platform="win-64",
        conda_virtual_packages={"__win": "10"},
        wheel_platform="x86_64-pc-windows-msvc",
        programs={"makensis": "nsis"},
    ),
    "macos": Target(
        name="macos",
        host_platform="darwin",
        conda_platform="osx-arm64",
        conda_virtual_packages={"__osx": MACOS, "__unix": "0"},
        wheel_platform="aarch64-apple-darwin",
        programs={},
    ),
}


@dataclass(frozen=True)
class Build:
    """The settings of a build. `fast` selects light compression and lifts the size limit."""

    target: Target
    cache_directory: Path
    output_directory: Path
    fast: bool
    library_pack: Path | None = None

    @property
    def work_directory(self) -> Path:
        return self.cache_directory / "work" / self.target.name


def run_command(*command: str | Path, **environment: str) -> str:
    """Run a command with extra environment variables and return its stdout; exit if it fails."""
    process = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)
    if process.returncode:
        raise SystemExit(f"{process.stdout}\nExit status {process.returncode}: {' '.join(map(str, command))}")
    return process.stdout.strip()


def install_file(source: Path, target: Path, mode: int = 0o644) -> None:
    """Copy `source` to `target` with permissions `mode`, creating the parent directories."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(mode)


def remove_paths(paths: Iterable[Path]) -> None:
    """Delete files and directory trees, without following symbolic links."""
    for path in list(paths):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def list_files(directory: Path) -> list[Path]:
    """Return the sorted regular files below `directory`, excluding symbolic links."""
    return sorted(path for path in directory.rglob("*") if path.is_file() and not path.is_symlink())
