"""Measurements on disk. docs/tables.md describes the format."""
