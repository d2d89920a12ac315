"""Study-level queries and their results."""

import datetime
import re
from dataclasses import dataclass, field

from pydicom.dataset import Dataset

from mammoview.images.dicom.attributes import get_first_date, get_number, get_string, get_strings
from mammoview.images.dicom.patient import add_patient_attributes
from mammoview.pacs.client import is_uid
from mammoview.pacs.errors import PacsError
from mammoview.values.image import ImageHeader

STUDY_RETURN_KEYS = (
    *("StudyInstanceUID", "PatientID", "PatientName", "StudyDate", "StudyTime", "AccessionNumber"),
    # Optional keys, which a PACS may omit (PS3.4 C.6.2.1.2).
    *("IssuerOfPatientID", "PatientBirthDate", "StudyDescription", "ModalitiesInStudy"),
    "NumberOfStudyRelatedInstances",
)
_DATE_PATTERN = r"\d{4}-\d\d-\d\d|\d{8}"


@dataclass(frozen=True, repr=False)
class StudyQuery:
    """Study search criteria. An empty field matches every study, and * and ? are wildcards."""

    patient_id: str = ""
    patient_name: str = ""
    """A prefix is enough: Smith, Smith Jane, or SMITH^JANE."""
    accession_number: str = ""
    start_date: datetime.date | None = None
    end_date: datetime.date | None = None
    study_uid: str = ""
    mammograms_only: bool = False

    def __post_init__(self) -> None:
        text_fields = (self.patient_id, self.patient_name, self.accession_number)
        if any("\\" in text or len(text) > 64 or not text.isprintable() for text in text_fields):
            raise PacsError("a name or number to search for has at most 64 characters, and no backslash")
        if self.study_uid and not is_uid(self.study_uid):
            raise PacsError("a study's UID consists of numbers and dots")
        if self.start_date and self.end_date and self.start_date > self.end_date:
            raise PacsError("the range of dates ends before it begins")

    @classmethod
    def for_todays_mammograms(cls) -> StudyQuery:
        """Return a query for the mammography studies dated today."""
        today = datetime.date.today()
        return cls(start_date=today, end_date=today, mammograms_only=True)


def parse_date_range(range_text: str) -> tuple[datetime.date | None, datetime.date | None]:
    """Parse D, D-D, D- or -D into its first and last day, where D is 20240131 or 2024-01-31."""
    match = re.fullmatch(rf"({_DATE_PATTERN})?(-({_DATE_PATTERN})?)?", range_text.replace(" ", ""))
    try:
        if not match or not (match[1] or match[3]):
            raise ValueError
        start_date, end_date = (
            datetime.date.fromisoformat(day) if day else None for day in (match[1], match[3])
        )
    except ValueError:
        raise PacsError("give a date as 20240131 or 2024-01-31, and a range as two with - between") from None
    return start_date, end_date if match[2] else start_date


@dataclass(frozen=True)
class StudyRecord:
    """A study as the PACS lists it."""

    uid: str = field(repr=False)
    identity: ImageHeader = field(repr=False)
    """The patient's name, id and birth date, and the study's date and accession number, as in an image."""
    time: str = field(default="", repr=False)
    """HHMMSS, or as much of it as is stated."""
    description: str = field(default="", repr=False)
    modalities: tuple[str, ...] = ()
    instance_count: int | None = None

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> StudyRecord:
        """Parse a study-level C-FIND or QIDO-RS response."""
        uid = get_string(dataset, "StudyInstanceUID")
        date, accession = get_first_date(dataset, "StudyDate"), get_string(dataset, "AccessionNumber") or None
        return cls(
            uid,
            add_patient_attributes(
                ImageHeader("", study_uid=uid, study_date=date, accession_number=accession), dataset
            ),
            get_string(dataset, "StudyTime").replace(":", "")[:6],
            get_string(dataset, "StudyDescription"),
            tuple(filter(None, map(str.upper, get_strings(dataset, "ModalitiesInStudy")))),
            int(get_number(dataset, "NumberOfStudyRelatedInstances")) or None,
        )
