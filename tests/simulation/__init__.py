"""The whole service in virtual time, between a model API server and a model kube-scheduler."""
