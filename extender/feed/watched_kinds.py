"""The kinds that users' rules `watch()`. Only the API server knows where it serves them."""

import asyncio
from dataclasses import replace

from extender.feed.kinds import Kind
from extender.feed.stores import RecordStore
from extender.kube.client import KubeClient
from extender.kube.errors import ApiError, KubeError
from extender.kube.resources import Resource
from extender.kube.watch import Watcher
from extender.ledger.ledger import Ledger
from extender.rules.user.watched import Watch, parse_watched

DISCOVER_EVERY = 2.0


class _WatchedKind(Kind):
    @property
    def name(self) -> str:
        resource = self.resource
        return Watch(resource.api_version(resource.versions[0]), resource.kind).name


def watched_store(ledger: Ledger, watch: Watch) -> RecordStore:
    return RecordStore(ledger, _WatchedKind(_resource(watch), {}, parse_watched, namespaced=True))


async def discover(client: KubeClient, watch: Watch) -> Resource:
    """Raises KubeError if the server has no such kind, or cannot watch it."""
    resource = _resource(watch)
    try:
        reply = await client.request("GET", resource.path(resource.versions[0]).rpartition("/")[0])
    except ApiError as error:
        if error.status != 404:
            raise
        reply = {}
    for served in reply.get("resources") or ():
        if served["kind"] == watch.kind and "/" not in served["name"]:
            if "watch" not in served["verbs"]:
                raise KubeError(f"{watch.name} cannot be watched; fetch it as outside data")
            return replace(resource, plural=served["name"])
    raise KubeError(f"the API server has no {watch.name}; install its CustomResourceDefinition")


def role_for(resource: Resource) -> str:
    """The rule of a ClusterRole that lets us keep that kind."""
    return (
        f'{{apiGroups: ["{resource.group}"], resources: [{resource.plural}], verbs: [list, watch]}}'
    )


class DiscoveringWatcher(Watcher):
    """Not synced until the kind exists: a rule must not take a missing kind for an empty one."""

    def __init__(self, client: KubeClient, watch: Watch, store: RecordStore) -> None:
        super().__init__(client, replace(_resource(watch), plural=watch.name), store)
        self._wanted = watch

    async def run(self) -> None:
        while True:
            try:
                self.resource = await discover(self._client, self._wanted)
                break
            except KubeError as error:
                self.last_error = str(error)
                await asyncio.sleep(DISCOVER_EVERY)
        self.last_error = None
        await super().run()


def _resource(watch: Watch) -> Resource:
    group, _, version = watch.api_version.rpartition("/")
    return Resource(watch.kind, group, (version,), plural="")
