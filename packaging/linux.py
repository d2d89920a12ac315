"""Build the Debian package and the portable archive."""

from pathlib import Path

import runtime
from linking import find_external_dependencies, iter_elf_dependencies
from pruning import SMOKE_TEST_SCRIPT
from targets import FILES, GLIBC, ICON, PROJECT, ROOT, VERSION, Build, install_file, list_files, run_command

LIBRARIES_BY_PACKAGE = {
    f"libc6 (>= {GLIBC})": "ld-linux-x86-64 libc libdl libm libpthread libresolv librt libutil",
    "libdbus-1-3": "libdbus-1",
    "libegl1": "libEGL",
    "libfontconfig1": "libfontconfig",
    "libfreetype6": "libfreetype",
    "libgcc-s1": "libgcc_s",
    "libgl1": "libGL",
    "libglib2.0-0t64 | libglib2.0-0": "libglib-2.0 libgthread-2.0",
    "libgssapi-krb5-2": "libgssapi_krb5",
    "libbrotli1": "libbrotlicommon libbrotlidec",
    "libstdc++6": "libstdc++",
    "libwayland-client0": "libwayland-client",
    "libwayland-cursor0": "libwayland-cursor",
    "libx11-6": "libX11",
    "libx11-xcb1": "libX11-xcb",
    "libxcb1": "libxcb",
    "libxcb-randr0": "libxcb-randr",
    "libxcb-render0": "libxcb-render",
    "libxcb-shape0": "libxcb-shape",
    "libxcb-shm0": "libxcb-shm",
    "libxcb-sync1": "libxcb-sync",
    "libxcb-xfixes0": "libxcb-xfixes",
    "libxcb-xkb1": "libxcb-xkb",
    "libxkbcommon0": "libxkbcommon",
    "libxkbcommon-x11-0": "libxkbcommon-x11",
    "libzstd1": "libzstd",
    "zlib1g": "libz",
}
"""Debian's packages, each with the libraries that it provides."""

FONT_PACKAGE = "fonts-dejavu-core"

_IMPORT_ALL_MODULES_SCRIPT = """
import importlib, pkgutil, mammoview
for module in pkgutil.walk_packages(mammoview.__path__, "mammoview."):
    importlib.import_module(module.name)
"""


def build_installers(build: Build) -> list[Path]:
    """Assemble and smoke-test the application, and return the paths of the .deb and the tar archive."""
    root = build.work_directory / "deb"
    app = root / "opt" / "mammoview"
    runtime.assemble_application(build, app)
    install_file(FILES / "mammoview.sh", app / "mammoview", 0o755)
    depends = find_system_packages(app)
    run_command(
        app / "runtime" / "bin" / "python3",
        "-IBc",
        _IMPORT_ALL_MODULES_SCRIPT + SMOKE_TEST_SCRIPT,
        ORT_DISABLE_TELEMETRY="1",
    )
    return [_build_deb(build, root, app, depends), _build_portable_archive(build, app, depends)]


def find_system_packages(app: Path) -> list[str]:
    """Return the Debian packages that provide the external libraries of `app`; exit if one is unknown."""
    providers = {
        library: package
        for package, libraries in LIBRARIES_BY_PACKAGE.items()
        for library in libraries.split()
    }
    dependents_by_library = {
        library.split(".so")[0]: dependents
        for library, dependents in find_external_dependencies(app, iter_elf_dependencies).items()
    }
    if unknown := {
        library: dependents[:3]
        for library, dependents in dependents_by_library.items()
        if library not in providers
    }:
        raise SystemExit(f"No package is known for these libraries: {unknown}")
    return sorted({FONT_PACKAGE, *(providers[library] for library in dependents_by_library)})


def _build_deb(build: Build, root: Path, app: Path, depends: list[str]) -> Path:
    share = root / "usr" / "share"
    install_file(FILES / "mammoview.desktop", share / "applications" / "mammoview.desktop")
    install_file(
        ICON.with_suffix(".svg"), share / "icons" / "hicolor" / "scalable" / "apps" / "mammoview.svg"
    )
    install_file(ICON, share / "icons" / "hicolor" / "512x512" / "apps" / "mammoview.png")
    install_file(ROOT / "LICENSE", share / "doc" / "mammoview" / "copyright")
    (root / "usr" / "bin").mkdir()
    (root / "usr" / "bin" / "mammoview").symlink_to("/opt/mammoview/mammoview")
    control = {
        "Package": "mammoview",
        "Version": VERSION,
        "Architecture": "amd64",
        "Maintainer": "mammoview contributors",
        "Section": "science",
        "Priority": "optional",
        "Installed-Size": sum(path.stat().st_size for path in list_files(root)) // 1024,
        "Depends": ", ".join(depends),
        "Description": f"mammogram viewer with case lookup\n {PROJECT['description']}.\n"
        " For research and teaching; not a medical device.",
    }
    (root / "DEBIAN").mkdir()
    (root / "DEBIAN" / "control").write_text("".join(f"{key}: {value}\n" for key, value in control.items()))
    run_command("chmod", "-R", "u+w,go-w,a+rX", root)
    deb = build.work_directory / f"mammoview_{VERSION}_amd64.deb"
    run_command(
        "dpkg-deb",
        "--root-owner-group",
        *(["-Zgzip", "-z1"] if build.fast else ["-Zxz"]),
        "--build",
        root,
        deb,
    )
    return deb


def _build_portable_archive(build: Build, app: Path, depends: list[str]) -> Path:
    install_file(FILES / "add-to-menu.sh", app / "add-to-menu.sh", 0o755)
    install_file(FILES / "mammoview.desktop", app / "mammoview.desktop")
    install_file(ICON.with_suffix(".svg"), app / "icon.svg")
    (app / "system-libraries.txt").write_text("".join(f"{package}\n" for package in depends))
    suffix, compressor = ("gz", "gzip -1") if build.fast else ("xz", "xz -T0")
    archive = build.work_directory / f"mammoview-{VERSION}-linux-x86_64.tar.{suffix}"
    run_command("tar", "--owner=0", "--group=0", "-I", compressor, "-cf", archive, "-C", app.parent, app.name)
    return archive
