"""Reservations and nominations."""
