"""Chooses and loads rules."""
