"""The cluster's state, its indexes, and the reservations made against it."""
