"""Collect the third-party licences into the application directory, and reject GPL code."""

import json
import re
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from targets import FILES, PACKAGING_DIRECTORY, ROOT, install_file, list_files

_LICENCE_FILE = re.compile(
    r"(^|/)(licen[cs]es?/|sboms/|[^/]*(licen[cs]e|copying|notice)[^/]*$)", re.IGNORECASE
)
_GPL_FILE = re.compile(
    r"(lib)?(readline|history|gdbm|x264|x265|xvidcore|postproc|rubberband|vidstab|fftw3\w*|jbig|lzo2|gsl)"
    r"([-._0-9].*)?\.(so|dylib|dll|pyd)(\.[0-9.]+)?"
)
_FFMPEG_UNDER_GPL = re.compile(rb"--enable-gpl|lib(av|sw)\w+ license: GPL")

Component = tuple[str, str, str, list[tuple[Path, Path]]]
"""Name, version, licence, and the (source path, relative output path) of each licence text."""


def collect_licences(runtime: Path, site_packages: Path, directory: Path) -> None:
    """Write the licence texts of all conda packages and wheels, and an index, to `directory`.

    Exits if a component is available only under the GPL.
    """
    shutil.copytree(PACKAGING_DIRECTORY / "licence-texts", directory)
    install_file(ROOT / "LICENSE", directory / "mammoview.txt")
    lines = []
    for name, version, licence, texts in sorted(
        [*_iter_conda_components(runtime), *_iter_wheel_components(site_packages)]
    ):
        if is_gpl(licence):
            raise SystemExit(f"{name} is under {licence}, and cannot be shipped.")
        for source, relative in texts:
            install_file(source, directory / name / relative)
        lines.append(f"{name} {version}: {licence}\n")
    preface = (FILES / "licences.txt").read_text(encoding="utf-8")
    (directory / "README.txt").write_text(preface + "".join(lines), encoding="utf-8")
    for library in site_packages.glob("*cv*/**/libavutil*"):  # opencv*.libs/ on Linux, cv2/.dylibs/ on macOS
        (directory / "FFmpeg-source.txt").write_text(
            format_ffmpeg_source_offer(library.read_bytes()), encoding="utf-8"
        )


def format_ffmpeg_source_offer(library: bytes) -> str:
    """Return the source offer that the LGPL requires, with the version and options in libavutil's bytes."""
    version = re.search(rb"FFmpeg version (\d[\d.]*)", library)
    configuration = re.search(rb"--prefix=[ -~]+", library)
    if not version or not configuration:
        raise SystemExit("libavutil has no FFmpeg version or --prefix string, which the source offer needs.")
    offer = (FILES / "ffmpeg-source.txt").read_text(encoding="utf-8")
    return offer.format(version=version[1].decode(), configuration=configuration[0].decode())


def is_gpl(licence: str) -> bool:
    """Return whether every alternative of a licence expression includes the GPL or AGPL.

    The GPL with GCC's runtime exception does not count.
    """
    gpl = r"\bA?GPL\b(?!\S* WITH GCC-exception)|GNU (Affero )?General Public"
    return all(re.search(gpl, choice) for choice in licence.split(" OR "))


def reject_gpl_libraries(runtime: Path) -> None:
    """Exit if `runtime` contains a known GPL library, or FFmpeg built with GPL components.

    Wheels bundle libraries that their licence metadata does not mention.
    """
    gpl_file_names = [
        path.name
        for path in list_files(runtime)
        if _GPL_FILE.fullmatch(path.name)
        or (
            re.search("avcodec|avutil|ffmpeg.*dll", path.name) and _FFMPEG_UNDER_GPL.search(path.read_bytes())
        )
    ]
    if gpl_file_names:
        raise SystemExit(f"These are under the GPL, and cannot be shipped: {', '.join(gpl_file_names)}")


def _iter_conda_components(runtime: Path) -> Iterator[Component]:
    for path in runtime.glob("conda-meta/*.json"):
        record = json.loads(path.read_text(encoding="utf-8"))
        directory = Path(record["extracted_package_dir"]) / "info" / "licenses"
        texts = [(text, text.relative_to(directory)) for text in list_files(directory)]
        yield record["name"], record["version"], record["license"], texts


def _iter_wheel_components(site_packages: Path) -> Iterator[Component]:
    for wheel in metadata.distributions(path=[str(site_packages)]):
        fields = wheel.metadata
        classifier_licences = [
            line.split(" :: ")[-1] for line in fields.get_all("Classifier", []) if line.startswith("License")
        ]
        declared_licence = fields.get("License", "see its directory").strip().split("\n")[0]
        texts = [
            (site_packages / file, Path(*file.parts[1:] or file.parts))
            for file in wheel.files or ()
            if _LICENCE_FILE.search(file.as_posix()) and file.suffix not in (".py", ".pyi")
        ]
        yield (
            wheel.name,
            wheel.version,
            fields.get("License-Expression") or " OR ".join(classifier_licences) or declared_licence,
            texts,
        )
