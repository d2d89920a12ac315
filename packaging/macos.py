"""Build the disk image for Macs with Apple silicon."""

import plistlib
from pathlib import Path

import runtime
from PIL import Image
from targets import FILES, ICON, MACOS, VERSION, Build, install_file, run_command

DICOM_TYPE_ID = "org.nema.dicom"
DOCUMENT_TYPES = {
    "DICOM image": [DICOM_TYPE_ID],
    "Image": ["public.png", "public.jpeg", "public.tiff", "public.pbm"],
    "Folder of studies": ["public.folder", "public.volume"],
}

INFO_PLIST = {
    "CFBundleName": "mammoview",
    "CFBundleIdentifier": "org.mammoview.viewer",
    "CFBundleExecutable": "mammoview",
    "CFBundleIconFile": "icon.icns",
    "CFBundlePackageType": "APPL",
    "CFBundleShortVersionString": VERSION,
    "CFBundleVersion": VERSION,
    "LSMinimumSystemVersion": MACOS,
    "LSArchitecturePriority": ["arm64"],
    "NSHighResolutionCapable": True,
    # "Alternate" offers the program under Open With and in the Dock, and leaves each type's default alone.
    "CFBundleDocumentTypes": [
        {
            "CFBundleTypeName": name,
            "CFBundleTypeRole": "Viewer",
            "LSHandlerRank": "Alternate",
            "LSItemContentTypes": types,
        }
        for name, types in DOCUMENT_TYPES.items()
    ],
    "UTImportedTypeDeclarations": [
        {
            "UTTypeIdentifier": DICOM_TYPE_ID,
            "UTTypeDescription": "DICOM image",
            "UTTypeConformsTo": ["public.image", "public.data"],
            "UTTypeTagSpecification": {
                "public.filename-extension": ["dcm", "dicom"],
                "public.mime-type": ["application/dicom"],
            },
        }
    ],
}


def build_installers(build: Build) -> list[Path]:
    """Assemble and sign the application bundle, and return the path of the .dmg in a list."""
    volume = build.work_directory / "volume"
    contents = volume / "mammoview.app" / "Contents"
    resources = contents / "Resources"
    runtime.assemble_application(build, resources)
    install_file(FILES / "mammoview.sh", resources / "mammoview", 0o755)
    install_file(FILES / "macos-launcher.sh", contents / "MacOS" / "mammoview", 0o755)
    Image.open(ICON).save(resources / "icon.icns")
    (contents / "Info.plist").write_bytes(plistlib.dumps(INFO_PLIST))
    (volume / "Applications").symlink_to("/Applications")
    # An ad hoc signature names no developer, but without one macOS calls a download damaged.
    run_command("codesign", "--force", "--sign", "-", contents.parent)
    image = build.work_directory / f"mammoview-{VERSION}-macos-arm64.dmg"
    image_format = "UDZO" if build.fast else "ULMO"
    run_command(
        "hdiutil",
        "create",
        "-volname",
        "mammoview",
        "-fs",
        "HFS+",
        "-srcfolder",
        volume,
        "-format",
        image_format,
        image,
    )
    return [image]
