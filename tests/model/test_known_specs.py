"""Reusing a replica's reading never gives another result than reading the pod."""

import pytest

from extender.model import pod as pod_module
from extender.model.pod import parse_pod
from tests import builders as b
from tests.cache.test_consistency import World


def resizing(held):
    statuses = [{"name": "main", "resources": {"requests": {"cpu": held}}}]
    return b.pod("p", cpu=1, on="n", status={"containerStatuses": statuses})


def keyed(version):
    constraint = b.spread({}, matchLabelKeys=["version"])
    return b.pod("p", labels={"version": version}, topologySpreadConstraints=[constraint])


def test_pods_that_differ_in_anything_that_is_read_are_read_apart():
    world = World(0)
    lookalikes = [resizing("2"), resizing("3"), keyed("a"), keyed("b")]
    lookalikes += [b.pod("p", namespace=ns, affinity=b.near(b.term({}))) for ns in "ab"]
    lookalikes += [
        b.pod("p", containers=[b.container(volumeMounts=[{"bindMountOptions": options}])])
        for options in ([], ["noexec"])
    ]
    raws = [*lookalikes, *(world.pod("p") for _ in range(200))] * 2
    remembered = list(map(parse_pod, raws))
    for raw, pod in zip(raws, remembered, strict=True):
        pod_module._known_specs.clear()
        assert parse_pod(raw) == pod


@pytest.mark.parametrize("field", sorted({*pod_module._NOT_IN_SPEC} - {"volumeMounts"}))
def test_what_the_fingerprint_leaves_out_is_not_read_from_a_container(field):
    plain = parse_pod(b.pod("p", containers=[b.container()]))
    pod_module._known_specs.clear()
    assert parse_pod(b.pod("p", containers=[b.container(**{field: 7})])) == plain
