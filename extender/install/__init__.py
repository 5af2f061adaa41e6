"""Registering with kube-scheduler, and checking an installation."""
