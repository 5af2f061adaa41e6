"""A pod as users' rules see it."""

from collections.abc import Mapping

from extender.model.frozen import EMPTY
from extender.model.pod import Pod
from extender.model.taints import Toleration
from extender.rules.user.owners import top_owner
from extender.rules.user.sight import current_sight
from extender.rules.user.views import Owner


class PodView(Pod):
    """The same tuple, so it equals the pod and reads as fast."""

    __slots__ = ()

    @property
    def owner(self) -> Owner | None:
        return top_owner(self, current_sight())

    @property
    def namespace_labels(self) -> Mapping[str, str]:
        return current_sight().record("Namespace", "", self.namespace) or EMPTY

    @property
    def images(self) -> tuple[str, ...]:
        return self.spec.images

    @property
    def service_account(self) -> str:
        return self.spec.service_account

    @property
    def tolerations(self) -> tuple[Toleration, ...]:
        return self.spec.tolerations

    @property
    def node_selector(self) -> Mapping[str, str]:
        return self.spec.node_selector

    @property
    def claims(self) -> tuple[str, ...]:
        return tuple([claim.name for claim in self.volumes.claims])


def view_of_pod(pod: Pod) -> PodView:
    return tuple.__new__(PodView, pod)
