"""Rules that say where a pod may not go."""
