"""Writes to the cluster."""
