"""Questions about a cluster that change nothing: explain and simulate."""
