"""Editing and importing of annotations and findings."""
