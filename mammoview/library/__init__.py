"""Library management: building, editing, patient identity and de-identification of cases."""
