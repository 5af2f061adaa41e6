"""Keeps the cache current."""
