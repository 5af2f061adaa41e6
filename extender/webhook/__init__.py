"""The verbs that kube-scheduler calls."""
