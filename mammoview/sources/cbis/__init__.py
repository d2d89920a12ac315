"""CBIS-DDSM: scanned film mammograms with lesion masks, pathology and BI-RADS descriptors."""

SOURCE_NAME = "CBIS-DDSM"
ATTRIBUTION = (
    "R. Sawyer-Lee, F. Gimenez, A. Hoogi and D. Rubin (2016), Curated Breast Imaging Subset of DDSM, "
    "The Cancer Imaging Archive, doi:10.7937/K9/TCIA.2016.7O02S9CY; described by Lee et al. (2017), "
    "Scientific Data 4, 170177. Licence CC BY 3.0."
)
TABLE_FILE_NAMES = tuple(
    f"{kind}_case_description_{split}_set.csv" for kind in ("mass", "calc") for split in ("train", "test")
)
TABLES_URL = "https://www.cancerimagingarchive.net/wp-content/uploads"
