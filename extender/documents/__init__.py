"""Reads the YAML and JSON files that users give us."""
