"""Small generated mammography studies."""

import numpy as np
from pydicom import uid

from tests.images.dicom_files import create_dataset, generate_tissue

VIEWS = {"RCC": "P\\L", "LCC": "A\\R", "RMLO": "P\\F", "LMLO": "A\\F"}


def create_exam(*, stack=False, syntaxes=(uid.ExplicitVRLittleEndian,) * 4, pixels=None, **attributes):
    """Return one view for each of `syntaxes`, each in its own series, preceded by a stack if `stack` is
    set.
    """
    study_attributes = {
        "StudyInstanceUID": uid.generate_uid(),
        "PatientID": "P1",
        "PatientName": "Sample^One",
        "PatientBirthDate": "19600203",
        "StudyTime": "093000",
        "AccessionNumber": "A1",
    } | attributes
    images = []
    if stack:
        slices = np.stack([generate_tissue(seed=seed) for seed in range(3)])
        stack_attributes = {
            "SOPClassUID": uid.BreastTomosynthesisImageStorage,
            "SeriesInstanceUID": uid.generate_uid(),
        }
        images.append(create_dataset(slices, **stack_attributes | study_attributes))
    for seed, (syntax, (label, orientation)) in enumerate(zip(syntaxes, VIEWS.items(), strict=False)):
        view_attributes = {
            "ImageLaterality": label[0],
            "ViewPosition": label[1:],
            "PatientOrientation": orientation,
        }
        view_attributes |= {"SeriesInstanceUID": uid.generate_uid(), "InstanceNumber": seed + 1}
        images.append(
            create_dataset(
                generate_tissue(seed=seed) if pixels is None else pixels,
                syntax,
                **view_attributes | study_attributes,
            )
        )
    return images
