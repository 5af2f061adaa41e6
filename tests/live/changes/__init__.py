"""simulate, against a real control plane that goes through the same changes."""
