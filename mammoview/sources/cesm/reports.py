"""Reading of CDD-CESM's radiology reports: one Word document for each patient."""

import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable
from xml.etree import ElementTree

from mammoview.errors import SourceError
from mammoview.values.image import Laterality

_MAX_XML_BYTES = 4_000_000
_NAMESPACE = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WHITESPACE_ELEMENTS = {f"{_NAMESPACE}br": "\n", f"{_NAMESPACE}tab": " "}
_SECTION_PATTERNS = {
    "Report": re.compile(r".*soft tissue mammography revealed\W*", re.IGNORECASE),
    "Opinion": re.compile(r"opinion\W*", re.IGNORECASE),
    "With contrast": re.compile(r"contrast.enhanced.*revealed\W*", re.IGNORECASE),
}
_SIDE_PATTERN = re.compile(r"(left|right|both) breasts?\s*(?::\s*|$)", re.IGNORECASE)
_SIDES: dict[str, tuple[Laterality, ...]] = {"left": ("L",), "right": ("R",), "both": ("L", "R")}


def read_document_lines(content: bytes) -> list[str]:
    """Return the lines of the .docx file `content`. Raises SourceError if it is corrupt or too large."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, archive.open("word/document.xml") as stream:
            document = ElementTree.fromstring(stream.read(_MAX_XML_BYTES))
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        RuntimeError,
        ElementTree.ParseError,
    ) as error:
        raise SourceError(f"not a readable Word document ({error})") from error
    paragraphs = (
        "".join(
            element.text or ""
            if element.tag == f"{_NAMESPACE}t"
            else _WHITESPACE_ELEMENTS.get(element.tag, "")
            for element in paragraph.iter()
        )
        for paragraph in document.iter(f"{_NAMESPACE}p")
    )
    return "\n".join(paragraphs).splitlines()


def parse_report(lines: Iterable[str]) -> dict[Laterality, dict[str, str]]:
    """Return each breast's report text by section title. Text under no side heading applies to both."""
    section_lines: dict[Laterality, dict[str, list[str]]] = {"L": defaultdict(list), "R": defaultdict(list)}
    section, sides = "", _SIDES["both"]
    for line in (" ".join(line.split()) for line in lines):
        for title, pattern in _SECTION_PATTERNS.items():
            if heading := pattern.match(line):
                section, sides, line = title, _SIDES["both"], line[heading.end() :]
        if heading := _SIDE_PATTERN.match(line):
            sides, line = _SIDES[heading[1].lower()], line[heading.end() :]
        if section and line:
            for side in sides:
                section_lines[side][section].append(line)
    return {
        side: {title: " ".join(texts) for title, texts in sections.items()}
        for side, sections in section_lines.items()
    }
