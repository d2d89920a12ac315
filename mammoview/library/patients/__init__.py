"""Patient identity in a library: grouping cases by patient, and recognizing copies of stored images."""
