"""Rules that say where a pod would rather go."""
