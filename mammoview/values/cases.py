"""Diagnosed cases, as a source provides them and as a library stores them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from mammoview.values.geometry import Circle
from mammoview.values.image import Extent, Laterality, Mammogram

Pathology = Literal["normal", "benign", "malignant"]
CaseSpacingSource = Literal["stated", "assumed", "unknown"]
"""Whether a case's pixel spacing was stated or assumed. Library format 1 did not record it."""

# Terms of the ACR BI-RADS atlas, 5th edition. They are offered as choices; other text is stored verbatim.
BIRADS_CATEGORIES = ("0", "1", "2", "3", "4", "4a", "4b", "4c", "5", "6")
MASS_SHAPES = ("oval", "round", "irregular")
MASS_MARGINS = ("circumscribed", "obscured", "microlobulated", "indistinct", "spiculated")
CALCIFICATION_MORPHOLOGIES = (
    *("skin", "vascular", "coarse", "large rod-like", "round", "rim", "dystrophic", "milk of calcium"),
    *("suture", "amorphous", "coarse heterogeneous", "fine pleomorphic", "fine linear branching"),
)
CALCIFICATION_DISTRIBUTIONS = ("diffuse", "regional", "grouped", "linear", "segmental")
DENSITY_CATEGORIES = ("A", "B", "C", "D")

LESION_TERMS: Mapping[str, tuple[str, ...]] = {
    "category": BIRADS_CATEGORIES,
    "mass_shape": MASS_SHAPES,
    "mass_margin": MASS_MARGINS,
    "calcification_morphology": CALCIFICATION_MORPHOLOGIES,
    "calcification_distribution": CALCIFICATION_DISTRIBUTIONS,
    "histology": (),
}
"""The descriptor fields of `Lesion`, each with the lexicon terms to offer."""


@dataclass(frozen=True)
class Lesion:
    """An abnormality with its location, pathology and BI-RADS descriptors."""

    circle: Circle | None = None
    """None if the image is known to be abnormal but the lesion's location is not annotated."""
    finding: str | None = None
    pathology: Pathology | None = None
    details: Mapping[str, str] = field(default_factory=dict)
    category: str | None = None
    mass_shape: str | None = None
    mass_margin: str | None = None
    calcification_morphology: str | None = None
    calcification_distribution: str | None = None
    """Several lexicon terms in one descriptor field are joined by ", "."""
    histology: str | None = None
    high_risk: bool = False
    """Such as ADH or a radial scar. It is neither benign nor malignant, so `pathology` is None."""
    finding_id: str | None = None
    """Equal in each view of an exam that shows this finding. Not comparable across exams."""

    @property
    def terms(self) -> dict[str, str]:
        """The non-empty descriptor fields, keyed as in `LESION_TERMS`."""
        return {term: value for term in LESION_TERMS if (value := getattr(self, term))}


@dataclass(frozen=True)
class Diagnosis:
    """The ground truth of one image. Without lesions and without `normal`, the diagnosis is unknown."""

    lesions: tuple[Lesion, ...] = ()
    normal: bool = False
    density: str | None = None
    """The exam's breast density: one of `DENSITY_CATEGORIES`, or a source's category, as in MIAS."""
    note: str = ""
    details: Mapping[str, str] = field(default_factory=dict)

    @property
    def index_lesion(self) -> Lesion | None:
        """The lesion that labels the whole image: malignant, then unknown pathology, then benign."""
        rank = {"malignant": 2, None: 1}
        return max(self.lesions, key=lambda lesion: rank.get(lesion.pathology, 0), default=None)

    @property
    def pathology(self) -> Pathology | None:
        return self.index_lesion.pathology if self.index_lesion else "normal" if self.normal else None

    @property
    def finding(self) -> str | None:
        return self.index_lesion.finding if self.index_lesion else "normal" if self.normal else None


@dataclass(frozen=True)
class SourceEntry:
    """An image that a source provides to a library build. Circles are on the stored grid."""

    name: str
    read_image: Callable[[], Mammogram]
    """Picklable, so that a worker process can decode. The header includes the source's metadata."""
    diagnosis: Diagnosis
    source: str
    public: bool = False
    """From a published or generated collection, whose image and patient names identify nobody."""
    change_token: str = field(default="", repr=False)
    """Changes whenever the result of `read_image` would, so that a build can skip unchanged images."""
    location: str = field(default="", repr=False)
    """The image's location, for messages only: "row 12, scans/3/IM0001". Defaults to `name`."""
    patient_id: str | None = field(default=None, repr=False)
    """The source's patient ID. The header retains the ID from the file."""
    id_namespace: str = field(default="", repr=False)
    """The issuer of `patient_id`, or else the absolute path of the table that lists it.

    If empty, only `source` distinguishes tables, and two hospitals may each have a cases.csv.
    """
    exam_id: str | None = field(default=None, repr=False)
    """Groups the images of one exam. Defaults to the file's study UID, or else its study date."""
    identifiers: tuple[str, ...] = field(default=(), repr=False)
    """Accession numbers and other IDs. Like the next two fields, used only to de-identify text."""
    patient_names: tuple[str, ...] = field(default=(), repr=False)
    birth_dates: tuple[str, ...] = field(default=(), repr=False)
    """In the source's date format."""
    retained_columns: tuple[str, ...] = ()
    """Columns in `details` that the user chose to retain although they are not known to be clinical."""
    title: str = field(default="", repr=False)
    extent: Extent = "image"
    """For "crop", a lesion without a circle is centered, and polarity and orientation are not inferred."""


@dataclass(frozen=True)
class Case:
    """An image in a library. Circles are on the working grid."""

    digest: str
    name: str
    """Neutral, unless the source is public."""
    patient: str
    """A pseudonym, unless the source is public."""
    source: str
    diagnosis: Diagnosis
    side: Laterality | None = None
    view: str | None = None
    synthetic: bool = False
    patient_aliases: tuple[str, ...] = ()
    """Pseudonyms of the patient's other identifiers."""
    exam: str = ""
    """Shared by the images of one exam, within one library. Empty for an image without an exam."""
    title: str = ""
    """The title that the user entered."""
    scale: CaseSpacingSource = "unknown"
    mirrored: bool = False
    """Stored mirrored, as when a film is scanned from the back."""
    extent: Extent = "image"

    @property
    def caption(self) -> str:
        """The label of the case's gallery card."""
        return self.title or self.name

    def get_finding_key(self, lesion_index: int) -> tuple[str, str]:
        """Return a key that is equal for one finding in several views, so that a gallery lists it once."""
        finding_id = self.diagnosis.lesions[lesion_index].finding_id
        return (self.exam, finding_id) if self.exam and finding_id else (self.digest, str(lesion_index))
