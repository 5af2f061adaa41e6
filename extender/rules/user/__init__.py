"""Rules that users write, one node at a time, and what fits them to the engine."""
