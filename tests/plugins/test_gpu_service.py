"""The GPU rules inside a running scheduler, in virtual time."""

import asyncio

import pytest

from extender.actions.backend import Failure
from extender.actions.callers import Mode
from extender.gpu import SharedGpuPacking
from extender.gpu.cards import COUNT, MEMORY, PREFIX
from extender.kube.errors import Unreachable
from extender.model.gang import MIN_MEMBERS
from extender.model.pod import parse_pod
from extender.policy.plugins import load_plugins
from extender.webhook.calls import Call
from tests import builders as b
from tests.virtual_time import in_virtual_time
from tests.webhook.support import Rig


def machine(name, cards, size=16):
    return b.node(name, extra={COUNT: str(cards), MEMORY: str(size * cards)})


def asking(name, memory=12, **fields):
    return b.pod(name, extra={MEMORY: memory}, **fields)


@in_virtual_time
async def test_only_a_committed_placement_teaches_the_packer(monkeypatch):
    learned = []
    monkeypatch.setattr(SharedGpuPacking, "_learn", lambda self, uid, shape: learned.append(uid))
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "1", "controller": True}
    marks = {"annotations": {MIN_MEMBERS: "3"}, "ownerReferences": [owner]}
    gang = [asking(f"member-{number}", 6, meta=marks) for number in range(3)]
    holder = asking("holder", on="b", meta={"annotations": {f"{PREFIX}IDX": "0"}})
    urgent, small = asking("urgent", 14, priority=9), asking("small", 2)
    rig = Rig(machine("a", 1, 12), machine("b", 1), holder, urgent, *gang, registry=load_plugins())

    assert not (await rig.filter(gang[0])).names  # Two members are tried, and the third fails.
    assert (await rig.filter(small, Mode.ADVISE)).names == ["a", "b"]
    assert any(rig.scheduler.prioritize(Call(parse_pod(small), ["a", "b"])))
    assert not (await rig.filter(urgent)).names
    assert rig.written("evict") == [("holder",)]
    assert not learned

    await rig.bind("small", "a", Mode.ADVISE)
    assert learned == [parse_pod(small).uid]


@in_virtual_time
async def test_no_binding_overtakes_one_that_may_still_reach_the_same_node():
    first, second, elsewhere = pods = [asking(name) for name in ("first", "second", "elsewhere")]
    rig = Rig(machine("a", 2), machine("b", 1), *pods, registry=load_plugins())
    rig.backend.faults["bind", "first"] = Unreachable("connection reset", sent=True)
    for pod, node in [(first, "a"), (second, "a"), (elsewhere, "b")]:
        await rig.filter(pod, names=[node])
    for name in ("first", "second"):
        with pytest.raises(Failure):
            await rig.bind(name, "a")
    await rig.bind("elsewhere", "b")
    assert rig.written("bind") == [("elsewhere", "b")]

    await asyncio.sleep(15)  # By now the first can no longer land.
    await rig.filter(second, names=["a"])
    await rig.bind("second", "a")
    assert rig.written("bind")[1:] == [("second", "a")]
