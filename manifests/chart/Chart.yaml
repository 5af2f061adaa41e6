apiVersion: v2
name: kube-extender
description: A second kube-scheduler that follows your own placement rules, written in Python
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0" # the first with sidecar containers
