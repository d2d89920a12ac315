"""Export of search results, measurements and masks, as CSV, page text, image files and DICOM."""
