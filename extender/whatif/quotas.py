"""ResourceQuotas, which keep pods from being created."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from extender.model.fields import Json, nested, section
from extender.model.meta import parse_identity
from extender.model.pod import Pod
from extender.model.quantity import amounts, in_units
from extender.model.storage import Claim
from extender.whatif.answer import Caveat, Undermines
from extender.whatif.usage import spell


class Quota(NamedTuple):
    namespace: str
    name: str
    hard: dict[str, int]
    """By the long name of each entry, such as requests.cpu."""
    used: dict[str, int]
    scoped: bool
    """It counts only some pods, by facts that we do not keep."""


def parse_quota(raw: Json) -> Quota:
    def entries(parent: Json, key: str) -> dict[str, int]:
        pairs = ((_long_name(name), nanos) for name, nanos in amounts(parent, key))
        return {name: in_units(name.partition(".")[2], nanos) for name, nanos in pairs}

    name, namespace, _ = parse_identity(raw)
    spec = section(raw, "spec")
    return Quota(
        namespace,
        name,
        nested(raw, "spec", entries, "hard"),
        nested(raw, "status", entries, "used"),
        bool(spec.get("scopes") or spec.get("scopeSelector")),
    )


def _long_name(name: str) -> str:
    if name in ("cpu", "memory", "ephemeral-storage") or name.startswith("hugepages-"):
        return f"requests.{name}"
    return "pods" if name == "count/pods" else name


@dataclass
class _Account:
    quota: Quota
    used: Counter[str]


class Quotas:
    """Keeps the accounts as pods come and go."""

    def __init__(self, quotas: Iterable[Quota], pods: Iterable[Pod]) -> None:
        self._accounts: defaultdict[str, list[_Account]] = defaultdict(list)
        for quota in quotas:
            used = Counter(quota.used if quota.scoped else ())
            self._accounts[quota.namespace].append(_Account(quota, used))
        self._charged: set[str] = set()
        self._in_doubt: dict[str, None] = {}
        for pod in pods:
            if pod.namespace in self._accounts:
                self._book(pod, 1, scoped_too=False)

    def admit(self, pod: Pod) -> str | None:
        """Charge a pod that is about to be created, or say why it would not be."""
        if pod.uid in self._charged or pod.namespace not in self._accounts:
            return None
        for account in self._accounts[pod.namespace]:
            quota = account.quota
            for name, amount in _cost(pod).items():
                if amount and name in quota.hard and account.used[name] + amount > quota.hard[name]:
                    if not quota.scoped:
                        most = spell(name.partition(".")[2], quota.hard[name])
                        return f"Not created: ResourceQuota {quota.name} limits {name} to {most}."
                    self._in_doubt[f"{quota.namespace}/{quota.name}"] = None
        self._book(pod, 1, scoped_too=True)
        return None

    def refund(self, pod: Pod) -> None:
        if pod.uid in self._charged:
            self._book(pod, -1, scoped_too=False)

    def caveats(self, claims: Iterable[Claim]) -> Iterator[Caveat]:
        for name in self._in_doubt:
            text = f"ResourceQuota {name}: It is exceeded if its scopes cover the new pods."
            yield Caveat(text, Undermines.A_YES)
        stored: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for claim in claims:
            if claim.key[0] in self._accounts:
                for prefix in ("", f"{claim.offering.storage_class}.storageclass.storage.k8s.io/"):
                    stored[claim.key[0]][f"{prefix}persistentvolumeclaims"] += 1
                    stored[claim.key[0]][f"{prefix}requests.storage"] += claim.size
        for namespace, totals in stored.items():
            for quota in (account.quota for account in self._accounts[namespace]):
                for name, total in totals.items():
                    if total > max(quota.hard.get(name, total), quota.used.get(name, 0)):
                        text = f"ResourceQuota {namespace}/{quota.name}: The claims exceed {name}."
                        yield Caveat(text, Undermines.A_YES)

    def _book(self, pod: Pod, sign: int, *, scoped_too: bool) -> None:
        (self._charged.add if sign > 0 else self._charged.remove)(pod.uid)
        cost = {name: sign * amount for name, amount in _cost(pod).items()}
        for account in self._accounts[pod.namespace]:
            if scoped_too or not account.quota.scoped:
                account.used.update(cost)


def _cost(pod: Pod) -> dict[str, int]:
    requests = {f"requests.{name}": amount for name, amount in pod.requests.items()}
    limits = {f"limits.{name}": amount for name, amount in pod.spec.demand.limits.items()}
    return {"pods": 1, **requests, **limits}
