"""Assemble the application directory: Python, the wheels, the model weights, licences and library."""

import asyncio
import sys
from pathlib import Path

import bundled_library
import licences
import pruning
import rattler
from targets import MACOS, PYTHON, ROOT, TARGETS, Build, Target, install_file, remove_paths, run_command

# Python depends on these for its prompt, Tk and compilers. The first two are under the GPL.
EXCLUDED_PACKAGE_PREFIXES = (
    "readline",
    "ld_impl",
    "ncurses",
    "tk",
    "pip",
    "setuptools",
    "wheel",
    "packaging",
)

# Qt needs these, and many desktops lack them. A user of the portable archive could not install them.
X11_HELPERS = ("cursor", "image", "keysyms", "renderutil", "wm")

_DOWNLOAD_WEIGHTS_SCRIPT = (
    "from mammoview.models import weights; weights.download_weights(); print(weights.find_weights())"
)


def assemble_application(build: Build, app: Path) -> None:
    """Create runtime/ and licences/ in `app`."""
    target, runtime = build.target, app / "runtime"
    _run_uv(build, "build", "--out-dir", build.work_directory / "wheel", ROOT)
    (wheel,) = (build.work_directory / "wheel").glob("*.whl")
    _install_runtime(build, target, runtime, wheel)
    licences.collect_licences(runtime, target.get_site_packages(runtime), app / "licences")
    pruning.prune_runtime(target, runtime)
    licences.reject_gpl_libraries(runtime)

    host_runtime = runtime
    if target.name == "windows":  # Its Python cannot run on the host, so a Linux Python runs the next steps.
        host_runtime = build.work_directory / "native"
        _install_runtime(build, TARGETS["linux"], host_runtime, wheel)
    python = host_runtime / "bin" / "python3"
    if build.library_pack:
        bundled_library.install_pack(
            build.library_pack, python, target.get_site_packages(runtime), app / "licences"
        )
    weights = Path(
        run_command(
            python, "-IBc", _DOWNLOAD_WEIGHTS_SCRIPT, MAMMOVIEW_WEIGHTS=str(build.cache_directory / "weights")
        )
    )
    install_file(
        weights, target.get_site_packages(runtime) / "mammoview" / "resources" / "weights" / weights.name
    )
    # Users cannot write here, and installers change file times, so bytecode is made now and checked by hash.
    run_command(
        python, "-IBm", "compileall", "-qq", "-j0", "--invalidation-mode=checked-hash", "-s", app, runtime
    )


def _install_runtime(build: Build, target: Target, runtime: Path, wheel: Path) -> None:
    print(f"Installing Python and the wheels for {target.name}", file=sys.stderr)
    asyncio.run(_install_python(build, target, runtime))
    _run_uv(
        build, "pip", "install", wheel, "--target", target.get_site_packages(runtime), "--link-mode=copy",
        "--python-version", PYTHON, "--python-platform", target.wheel_platform, "--only-binary=:all:",
    )  # fmt: skip
    remove_paths(target.get_site_packages(runtime).glob("*.dist-info/direct_url.json"))


async def _install_python(build: Build, target: Target, runtime: Path) -> None:
    virtual_packages = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in target.conda_virtual_packages.items()
    ]
    helpers = [f"xcb-util-{name}" for name in X11_HELPERS] if target.name == "linux" else []
    records = await rattler.solve(
        ["conda-forge"],
        [f"python={PYTHON}", *helpers],
        gateway=rattler.Gateway(cache_dir=build.cache_directory / "conda-index"),
        platforms=[target.conda_platform, "noarch"],
        virtual_packages=virtual_packages,
    )
    await rattler.install(
        [record for record in records if not record.name.normalized.startswith(EXCLUDED_PACKAGE_PREFIXES)],
        runtime,
        cache_dir=build.cache_directory / "conda",
        platform=rattler.Subdir(target.conda_platform),
        execute_link_scripts=False,
        show_progress=False,
        alternative_target_prefix="/opt/mammoview/runtime",
    )


def _run_uv(build: Build, *arguments: str | Path) -> None:
    run_command(
        sys.executable, "-m", "uv", "--quiet", *arguments, "--python", sys.executable,
        UV_CACHE_DIR=str(build.cache_directory / "uv"), MACOSX_DEPLOYMENT_TARGET=MACOS,
    )  # fmt: skip
