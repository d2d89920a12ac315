"""Small archives with the layout of mini-MIAS."""

import io
import tarfile
import zipfile

import numpy as np


def create_pgm(level, size=1024):
    pixels = np.zeros((size, size), np.uint8)
    pixels[:, : size // 2] = level
    return f"P5\n{size} {size}\n255\n".encode() + pixels.tobytes()


FILES = {
    "mdb002.pgm": create_pgm(20),
    "mdb001.pgm": create_pgm(10),
    "Info.txt": b"mdb001 G CIRC B 100 23 9\nmdb002 F NORM \nmdb003 D NORM\n",
}


def write_archive(path, files=FILES):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
    elif path.suffix:
        with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    else:
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
    return path
