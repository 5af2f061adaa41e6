"""Alibaba's 2023 GPU trace (alibaba/clusterdata, cluster-trace-gpu-v2023) as Kubernetes JSON.

A card has 1,000 units of the shared-GPU resource, since the trace counts thousandths of a card.
"""

import csv
from pathlib import Path

from extender.gpu.cards import COUNT, MEMORY
from tests import builders as b

CARD = 1000
GPU_NODES = "openb_node_list_gpu_node.csv"
PODS = "openb_pod_list_default.csv"


def read_nodes(folder):
    nodes = []
    for row in _rows(folder, GPU_NODES):
        cards = int(row["gpu"])
        extra = {"pods": "1001"} | ({MEMORY: str(cards * CARD), COUNT: str(cards)} if cards else {})
        nodes.append(b.node(row["sn"], *_cpu_and_memory(row), extra=extra))
    return nodes


def read_pods(folder):
    """Pending pods, in the trace's order."""
    pods = []
    for row in _rows(folder, PODS):
        cards = int(row["num_gpu"])
        extra = {MEMORY: cards * int(row["gpu_milli"]) or None, COUNT: cards if cards > 1 else None}
        pods.append(b.pod(row["name"], *_cpu_and_memory(row), extra=extra))
    return pods


def _rows(folder, file):
    with (Path(folder) / file).open(newline="") as lines:
        return list(csv.DictReader(lines))


def _cpu_and_memory(row):
    return f"{row['cpu_milli']}m", f"{row['memory_mib'] or 0}Mi"
