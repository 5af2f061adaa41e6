"""Tests against a real etcd, kube-apiserver and kube-scheduler, and the harness that runs them."""
