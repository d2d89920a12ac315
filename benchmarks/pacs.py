"""Benchmark retrieving a four-view exam from Orthanc on loopback, against DCMTK's getscu.

getscu is a process that starts in milliseconds. mammoview is timed in-process, as the window calls it, and
again as a command, which includes starting Python.
"""

import shutil
import subprocess
import sys
from contextlib import suppress
from functools import partial

from pydicom import uid

from benchmarks.harness import Benchmark
from mammoview.errors import CancelledError
from mammoview.images.readers import read_mammogram
from mammoview.pacs.retrieval import retrieve_study
from mammoview.pacs.search import search_studies
from mammoview.pacs.study_query import StudyQuery
from tests.images.dicom_files import generate_tissue
from tests.pacs.exams import create_exam
from tests.pacs.servers import LOOPBACK, ORTHANC, Orthanc

ENCODINGS = {
    "uncompressed": (uid.ExplicitVRLittleEndian, "+x="),
    "lossless JPEG": (uid.JPEGLosslessSV1, "+xs"),
}


def create_benchmarks(data, temp_directory):
    """Yield a benchmark for each retrieval method and encoding, if Orthanc and getscu are installed."""
    # pynetdicom installs a script of the same name.
    getscu = shutil.which("getscu", path="/usr/bin:/usr/local/bin:/opt/homebrew/bin")
    if not (ORTHANC and getscu):
        print("Orthanc and DCMTK's getscu are needed (Debian: orthanc, orthanc-dicomweb, dcmtk).")
        return
    pacs_server, directory = Orthanc(temp_directory / "orthanc"), temp_directory / "got"
    directory.mkdir()
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
    try:
        for encoding, (syntax, syntax_option) in ENCODINGS.items():
            pacs_server.add(
                create_exam(
                    syntaxes=[syntax] * 4, pixels=generate_tissue(4096, 3328), AccessionNumber=encoding
                )
            )
            server = pacs_server.server("get")
            (study,) = search_studies(server, StudyQuery(accession_number=encoding)).studies
            keys = ["-k", "QueryRetrieveLevel=STUDY", "-k", f"StudyInstanceUID={study.uid}"]
            options = ["-q", "-S", syntax_option, "-aet", "MAMMOVIEW", "-aec", "ORTHANC", "-od", directory]
            peer = partial(run, [getscu, *options, *keys, LOOPBACK, str(pacs_server.dicom_port)])
            create_benchmark = partial(Benchmark, peer=peer, peer_name="getscu, the whole exam", repeats=5)
            for method, name in {"get": "C-GET", "move": "C-MOVE", "web": "DICOMweb"}.items():
                retrieve_all = partial(_retrieve_whole_study, pacs_server.server(method), study, directory)
                yield create_benchmark(
                    f"Four views by {name}, {encoding}",
                    retrieve_all,
                    min_ratio=1.0 if method == "get" else None,
                )
            decode_first = partial(_decode_first_image, server, study, directory)
            yield create_benchmark(f"First image decoded, {encoding}", decode_first, min_ratio=2.0)
            command = ["pacs", "get", "--server", server.address, "--study", study.uid, "-o", directory]
            yield create_benchmark(
                f"The command, {encoding}", partial(run, [sys.executable, "-m", "mammoview", *command])
            )
    finally:
        pacs_server.stop()


def _retrieve_whole_study(server, study, directory):
    retrieved = retrieve_study(server, study, directory)
    assert retrieved.is_complete and len(retrieved.paths) == 4


def _decode_first_image(server, study, directory):
    def decode(path):
        read_mammogram(path)
        raise CancelledError

    with suppress(CancelledError):
        retrieve_study(server, study, directory, on_file_received=decode)
