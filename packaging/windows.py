"""Build the per-user setup program for Windows, on Linux."""

from functools import partial
from pathlib import Path

import runtime
from linking import find_external_dependencies, iter_pe_dependencies
from PIL import Image
from targets import APP_ID, FILES, ICON, PYTHON, VERSION, Build, install_file, list_files, run_command

SYSTEM_DLLS = """
advapi32 authz bcrypt bcryptprimitives cabinet combase comctl32 comdlg32 crypt32 d3d9 d3d11 d3d12 dbghelp
dnsapi dwmapi dwrite dxgi gdi32 icuuc imm32 iphlpapi kernel32 mpr mscms msi msvcrt netapi32 ntdll ole32
oleaut32 pdh powrprof psapi rpcrt4 secur32 setupapi shell32 shlwapi uiautomationcore user32 userenv uxtheme
version winhttp wininet winmm winspool ws2_32 wtsapi32
""".split()  # noqa: SIM905
"""Part of every Windows since 10 version 1809, as are the api-ms-win sets."""

MEDIA_DLLS = ("mf", "mfplat", "mfreadwrite")
"""OpenCV needs these. The N editions of Windows have them only with the Media Feature Pack."""


def build_installers(build: Build) -> list[Path]:
    """Assemble the application and its launcher, and return the path of the setup program in a list."""
    app, icon = build.work_directory / "app", build.work_directory / "icon.ico"
    runtime.assemble_application(build, app)
    install_file(FILES / "mammoview.cmd", app / "bin" / "mammoview.cmd")
    install_file(FILES / "start_window.py", app / "runtime" / "start_window.py")
    Image.open(ICON).save(icon)
    _compile_nsis_script("launcher.nsi", OUT=app / "mammoview.exe", ICON=icon)
    check_dlls(app / "runtime", build.target.get_site_packages(app / "runtime"))
    setup = build.work_directory / f"mammoview-{VERSION}-windows-x64-setup.exe"
    _compile_nsis_script(
        "setup.nsi",
        OUT=setup,
        ICON=icon,
        APP=app,
        APP_ID=APP_ID,
        PYTHON_DLL=f"python{PYTHON.replace('.', '')}.dll",
        KILOBYTES=sum(path.stat().st_size for path in list_files(app)) // 1024,
        **({"FAST": 1} if build.fast else {}),
    )
    return [setup]


def check_dlls(python_directory: Path, site_packages: Path) -> None:
    """Exit if a binary imports a DLL that is neither part of Windows nor on the DLL search path."""
    # Directories that packages add to the DLL search path when they are imported.
    search_globs = ("*.libs", "*/.libs", "PySide6", "shiboken6")
    directories = [
        python_directory,
        *(directory for pattern in search_globs for directory in site_packages.glob(pattern)),
    ]
    missing = {
        dll: dependents[:3]
        for dll, dependents in find_external_dependencies(
            python_directory, partial(iter_pe_dependencies, directories=directories)
        ).items()
        if not dll.startswith("api-ms-win-") and Path(dll).stem not in (*SYSTEM_DLLS, *MEDIA_DLLS)
    }
    if missing:
        raise SystemExit(f"These DLLs are needed but missing: {missing}")


def _compile_nsis_script(script: str, **defines: object) -> None:
    options = [f"-D{name}={value}" for name, value in {"VERSION": VERSION, **defines}.items()]
    run_command("makensis", "-V2", "-WX", *options, FILES / script, LC_ALL="C.UTF-8")
