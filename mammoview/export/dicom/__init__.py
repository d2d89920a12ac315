"""Export of results as new DICOM series in the source image's study."""
