"""CDD-CESM: the low-energy images of contrast-enhanced mammograms, which are digital mammograms."""

SOURCE_NAME = "CDD-CESM"
ATTRIBUTION = (
    "R. Khaled et al. (2021), Categorized Digital Database for Low energy and Subtracted Contrast Enhanced "
    "Spectral Mammography images, The Cancer Imaging Archive, doi:10.7937/29kw-ae92. CC BY 4.0."
)
