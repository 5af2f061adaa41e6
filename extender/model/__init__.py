"""Kubernetes JSON, read into small immutable records."""
