"""Whether room that is held for pods can still be of use to them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from extender.cache.cluster import Cluster
from extender.engine.pipeline import Engine
from extender.engine.victims import evictable
from extender.model.pod import Pod


def can_still_land(engine: Engine, nominees: Iterable[Pod], leaving: Sequence[Pod]) -> bool:
    """Whether each would fit its node once the `leaving` have gone.

    While victims leave, it is enough that more evictions there would do, as for kube-scheduler.
    """
    cluster = engine.cluster
    waiting = [nominee for nominee in nominees if nominee.uid not in cluster.pods]
    if fit_in_turn(engine, waiting, leaving):
        return True
    homes = [(nominee, cluster.nodes.get(nominee.node_name)) for nominee in waiting]
    lower = [other for nominee, node in homes if node for other in evictable(nominee, node)]
    return bool(leaving) and fit_in_turn(engine, waiting, [*leaving, *lower])


def fit_in_turn(engine: Engine, nominees: Sequence[Pod], removed: Sequence[Pod]) -> bool:
    cluster = engine.cluster
    with cluster.supposing(removed=removed), ExitStack() as landed:
        for nominee in nominees:
            if nominee.spec.gated:
                return False
            if not engine.fits(nominee.on(""), cluster.nodes.bit(nominee.node_name)):
                return False
            landed.enter_context(cluster.supposing(added=[nominee]))
    return True


@contextmanager
def nominations_lifted(cluster: Cluster, pods: Sequence[Pod]) -> Iterator[None]:
    """For the length of a block, no room is held for these pods."""
    lifted = {p.uid: cluster.nominees.pop(p.uid) for p in pods if p.uid in cluster.nominees}
    try:
        yield
    finally:
        cluster.nominees.update(lifted)
