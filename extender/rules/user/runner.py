"""Runs a user's code for a set of nodes: as few times as will do, and whatever goes wrong in it."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from extender.cache.cluster import Cluster
from extender.cache.nodeset import NodeSet, without
from extender.cache.numbers import NodeNumbers
from extender.model.pod import Pod
from extender.rules.contract import Rule, RuleError
from extender.rules.user.cluster_view import ClusterView
from extender.rules.user.declarations import Declaration
from extender.rules.user.faults import STOPPING, Fault, Origin, WrongAnswer, add_fault, merged_error
from extender.rules.user.findings import Findings, FindingsCache
from extender.rules.user.grouping import ask_by_group
from extender.rules.user.node_views import views_of
from extender.rules.user.owners import KINDS_BY_FIELD
from extender.rules.user.pod_view import PodView, view_of_pod
from extender.rules.user.reach import Reach
from extender.rules.user.reads import Reads, TracedPod
from extender.rules.user.sight import RUNNING, Sight
from extender.rules.user.supervisor import Supervisor

T = TypeVar("T")

_HOOKS = ("applies", "annotate", "placed")


class UserRule(Rule, ABC):
    plain_types: frozenset[type]
    numbers: dict[Any, int]
    """For answers of those types that are known to be sound. Much quicker than `number_of`."""

    def __init__(self, declaration: Declaration, arguments: Mapping[str, Any]) -> None:
        self.declaration = declaration
        self.is_shadow = not declaration.enforce
        self.supervisor = Supervisor()
        target = declaration.target
        self._instance = target(**arguments) if isinstance(target, type) else None
        self._code = {name: getattr(self._instance, name, None) for name in _HOOKS}
        if self._instance is not None:
            self._code["judge"] = self._instance.__call__
        else:
            self._code["judge"] = partial(target, **arguments) if arguments else target
        self._takes_cluster = {
            name
            for name, code in self._code.items()
            if code and "cluster" in inspect.signature(code).parameters
        }
        self._reach = Reach(target, dict(arguments), self._instance)
        self._reads = Reads(declaration.reads)
        self._cache: FindingsCache | None = None
        self._first_error: BaseException | None = None

        self.fields = self._reach.attributes | {field for field, _ in declaration.reads or ()}
        """Among other names, those of the fields of pods and nodes that it may read."""
        self.kinds = frozenset().union(*(KINDS_BY_FIELD.get(field, ()) for field in self.fields))
        self.watches = frozenset(self._reach.watches)
        self.outside_data = tuple(self._reach.outside_data)
        self._readable = self.kinds | {watch.name for watch in self.watches}

    @abstractmethod
    def number_of(self, answer: object) -> int:
        """What stands for the answer in Findings. Raises WrongAnswer."""

    def committed(self, pod: Pod, cluster: Cluster) -> None:
        if self.has_hook("placed"):
            try:
                self.run_or_raise(pod, cluster, partial(self.call_hook, "placed"))
            except RuleError as error:  # The pod has its node, and nothing can undo that.
                self.supervisor.failed(self.declaration, pod, error)

    def findings(
        self, pod: Pod, nodes: NodeSet, cluster: Cluster, evicting_below: int | None = None
    ) -> Findings:
        """With `evicting_below`, each node is shown without its pods of a lower priority."""
        try:
            found = self._run(pod, cluster, self._find, nodes, evicting_below)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # In `applies`, or out of time: no answer can be trusted.
            found = Findings(nodes)
            self._note(found, error, nodes)
        cause, self._first_error = self._first_error, None
        if found.faults and evicting_below is None and (faults := found.faults_on(nodes)):
            self.supervisor.failed(self.declaration, pod, merged_error(faults, cause))
        return found

    def run_or_raise(self, pod: Pod, cluster: Cluster, work: Callable[[PodView], T]) -> T:
        try:
            return self._run(pod, cluster, work)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            faults: dict[Origin, Fault] = {}
            add_fault(faults, self.declaration, error, 1)
            raise merged_error(faults, error) from error

    def has_hook(self, name: str) -> bool:
        return self._code[name] is not None

    def call_hook(self, name: str, *args: object) -> Any:
        return self._bound(name)(*args)

    def applies(self, pod: Pod) -> bool:
        return not self.has_hook("applies") or bool(self.call_hook("applies", pod))

    def _run(self, pod: Pod, cluster: Cluster, work: Callable[..., T], *args: object) -> T:
        token = RUNNING.set(Sight(cluster, self._readable))
        try:
            with self.supervisor.running(self.declaration, pod):
                return work(view_of_pod(pod), *args)
        finally:
            RUNNING.reset(token)

    @property
    def instance(self) -> object:
        """Of a rule that is a class. None for a function."""
        return self._instance

    def _bound(self, name: str) -> Any:
        code: Any = self._code[name]
        if name in self._takes_cluster:
            return partial(code, cluster=ClusterView(RUNNING.get()))
        return code

    def _find(self, pod: PodView, nodes: NodeSet, evicting_below: int | None) -> Findings:
        if not self.applies(pod):
            return Findings(nodes)
        if not self._is_cacheable():
            return self._ask(pod, nodes, evicting_below, by_group=False)
        journal = RUNNING.get().cluster.journal
        if not self._cache or self._cache.journal is not journal:
            self._cache = FindingsCache(journal)
        known_reads, key = len(self._reads), self._key(pod, evicting_below)
        found = self._cache.take(key)
        if missing := without(nodes, found.nodes):
            traced = TracedPod(pod, self._reads)
            found.add(self._ask(traced, missing, evicting_below, by_group=True))
            if not self._is_cacheable():  # It has just changed what it refers to.
                return self._ask(pod, nodes, evicting_below, by_group=False)
            if len(self._reads) > known_reads:
                key = self._key(pod, evicting_below)
        self._cache.put(key, found)
        return found

    def _is_cacheable(self) -> bool:
        return self.declaration.reads is not None or self._reach.is_steady()

    def _key(self, pod: PodView, evicting_below: int | None) -> Hashable:
        # A rule may keep what it made of outside data, and then not read `.value` on this run.
        data = [each.version for each in self.outside_data] if self._instance is not None else ()
        version = getattr(self._instance, "version", None)
        return self._reads.key(pod), evicting_below, version, *data

    def _ask(
        self, pod: object, nodes: NodeSet, evicting_below: int | None, *, by_group: bool
    ) -> Findings:
        sight, judge = RUNNING.get(), self._bound("judge")
        cluster = sight.cluster
        found = Findings(nodes, queries=sight.queries, versions=sight.versions)
        singly = nodes
        if by_group:
            answers, groups, singly = ask_by_group(judge, pod, nodes, cluster.nodes)
            numbers = self._numbers(answers, groups.__getitem__, found)
            found.numbers = NodeNumbers.from_groups(zip(numbers, groups, strict=True))
        if singly:
            states, answers = cluster.nodes.states(singly), []
            for node in views_of(states, cluster, evicting_below):
                try:
                    answers.append(judge(pod, node))
                except STOPPING:
                    raise
                except BaseException as error:  # sys.exit() in a rule must not end the server.
                    answers.append(error)
            numbers = self._numbers(answers, lambda position: states[position].bit, found)
            found.numbers += NodeNumbers.from_values(numbers, singly)
        return found

    def _numbers(
        self, answers: list[object], nodes_at: Callable[[int], NodeSet], found: Findings
    ) -> list[int]:
        if self.plain_types.issuperset(map(type, answers)):
            with suppress(KeyError):
                return list(map(self.numbers.__getitem__, answers))
        numbers = [0] * len(answers)
        for position, answer in enumerate(answers):
            if isinstance(answer, BaseException):
                self._note(found, answer, nodes_at(position))
                continue
            try:
                numbers[position] = self.number_of(answer)
            except WrongAnswer as error:
                self._note(found, error, nodes_at(position))
        return numbers

    def _note(self, found: Findings, error: BaseException, nodes: NodeSet) -> None:
        add_fault(found.faults, self.declaration, error, nodes)
        self._first_error = self._first_error or error
