"""The benchmark runs, on a cluster too small to time."""

import orjson

from tests.bench import throughput
from tests.bench.contenders import CONTENDERS


def test_every_contender_binds_the_whole_burst(tmp_path, capsys):
    figures = tmp_path / "figures.json"
    options = "--sizes 30/100 --workloads spread --burst 12 --seconds 60 --rounds 1"
    throughput.main([*options.split(), "--json", str(figures)])
    turns = orjson.loads(figures.read_bytes())["30 nodes, 100 pods"]
    bound = {name: [b["pods"] for b in turn["bursts"].values()] for name, (turn,) in turns.items()}
    assert bound == {name: [12] for name in CONTENDERS}
    assert "decide / stock" in capsys.readouterr().out
