"""The engine beside the real kube-scheduler, on seeded random clusters."""
