"""The presentation contexts to propose, of which an association has at most 128 (PS3.8 9.3.2.2)."""

from collections.abc import Collection

from pydicom import uid
from pynetdicom import build_context
from pynetdicom.presentation import PresentationContext

from mammoview.pacs.client import COMPRESSED_SYNTAXES, UNCOMPRESSED_SYNTAXES

MAX_CONTEXT_COUNT = 128
DEFAULT_STORAGE_CLASSES = (
    uid.DigitalMammographyXRayImageStorageForPresentation,
    uid.DigitalMammographyXRayImageStorageForProcessing,
    uid.BreastTomosynthesisImageStorage,
    uid.SecondaryCaptureImageStorage,
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.BreastProjectionXRayImageStorageForPresentation,
    uid.BreastProjectionXRayImageStorageForProcessing,
    uid.CTImageStorage,
    uid.UltrasoundImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.DigitalXRayImageStorageForProcessing,
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.MammographyCADSRStorage,
    uid.ComprehensiveSRStorage,
    uid.EnhancedSRStorage,
    uid.BasicTextSRStorage,
    uid.XRayRadiationDoseSRStorage,
    uid.KeyObjectSelectionDocumentStorage,
    uid.EncapsulatedPDFStorage,
)
"""The SOP classes that a mammography study may contain, in order of priority."""


def select_storage_classes(listed_classes: Collection[str]) -> list[str]:
    """Return `listed_classes`, followed by the default classes if it contains "" (unknown)."""
    default_classes = DEFAULT_STORAGE_CLASSES if "" in listed_classes else ()
    return list(dict.fromkeys([*sorted(filter(None, listed_classes)), *default_classes]))


def build_storage_contexts(classes: list[str], max_count: int) -> list[PresentationContext]:
    """Return up to `max_count` contexts: each class uncompressed, then one for each other syntax.

    The PACS accepts one syntax for each context before it knows what it will send, so separate contexts are
    needed for it to send each image as stored.
    """
    contexts = [build_context(sop_class, list(UNCOMPRESSED_SYNTAXES)) for sop_class in classes]
    # A private class has no name, and may be an image class.
    image_classes = [
        sop_class
        for sop_class in classes
        if "Image" in uid.UID(sop_class).name or uid.UID(sop_class).is_private
    ]
    syntaxes = (*UNCOMPRESSED_SYNTAXES[1:], *COMPRESSED_SYNTAXES)
    contexts += [build_context(sop_class, syntax) for sop_class in image_classes for syntax in syntaxes]
    return contexts[:max_count]
