"""Mistakes that the API server refuses, and that would silently change an answer here."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from extender.model.affinity import PREFERRED, REQUIRED
from extender.model.fields import FieldError, Json, each, nested, optional, section, text, texts


def _fields(names: str) -> frozenset[str]:
    return frozenset(names.split())


_OBJECT = _fields("apiVersion kind metadata spec status")
_TEMPLATE = _fields("metadata spec")
_METADATA = _fields(
    """name generateName namespace labels annotations uid resourceVersion generation finalizers
    creationTimestamp deletionTimestamp deletionGracePeriodSeconds ownerReferences managedFields
    selfLink"""
)
_CONTROLLER = _fields(
    """replicas selector template strategy updateStrategy minReadySeconds revisionHistoryLimit
    paused progressDeadlineSeconds serviceName podManagementPolicy volumeClaimTemplates ordinals
    persistentVolumeClaimRetentionPolicy parallelism completions completionMode suspend managedBy
    activeDeadlineSeconds backoffLimit backoffLimitPerIndex maxFailedIndexes manualSelector
    podFailurePolicy podReplacementPolicy successPolicy ttlSecondsAfterFinished"""
)
_CRON_JOB = _fields(
    """schedule timeZone startingDeadlineSeconds concurrencyPolicy suspend jobTemplate
    successfulJobsHistoryLimit failedJobsHistoryLimit"""
)
_ROLLING_UPDATE = _fields("maxSurge maxUnavailable partition")
_POD = _fields(
    """containers initContainers ephemeralContainers volumes restartPolicy activeDeadlineSeconds
    terminationGracePeriodSeconds dnsPolicy dnsConfig nodeSelector serviceAccountName serviceAccount
    automountServiceAccountToken nodeName hostNetwork hostPID hostIPC hostUsers hostAliases hostname
    hostnameOverride subdomain setHostnameAsFQDN shareProcessNamespace securityContext os affinity
    imagePullSecrets schedulerName tolerations priorityClassName priority preemptionPolicy overhead
    readinessGates runtimeClassName enableServiceLinks topologySpreadConstraints schedulingGates
    resourceClaims resources schedulingGroup workloadRef"""
)
_CONTAINER = _fields(
    """name image command args workingDir ports env envFrom resources resizePolicy restartPolicy
    restartPolicyRules volumeMounts volumeDevices livenessProbe readinessProbe startupProbe
    lifecycle terminationMessagePath terminationMessagePolicy imagePullPolicy securityContext stdin
    stdinOnce tty"""
)
_RESOURCES = _fields("requests limits claims")
_PORT = _fields("name containerPort hostPort hostIP protocol")
_AFFINITY = _fields("nodeAffinity podAffinity podAntiAffinity")
_STRENGTHS = frozenset([REQUIRED, PREFERRED])
_NODE_TERM = _fields("matchExpressions matchFields")
_POD_TERM = _fields(
    "labelSelector namespaces namespaceSelector topologyKey matchLabelKeys mismatchLabelKeys"
)
_SELECTOR = _fields("matchLabels matchExpressions")
_TOLERATION = _fields("key operator value effect tolerationSeconds")
_SPREAD = _fields(
    """maxSkew topologyKey whenUnsatisfiable labelSelector minDomains nodeAffinityPolicy
    nodeTaintsPolicy matchLabelKeys"""
)
_ANYWHERE = _POD | _CONTAINER | _RESOURCES | _STRENGTHS | _AFFINITY | _CONTROLLER | _METADATA
_NAME = re.compile(r"([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?)?")
_STANDARD_RESOURCES = ("cpu", "memory", "ephemeral-storage")


def check_object(obj: Json) -> None:
    _known(obj, _OBJECT)
    nested(obj, "metadata", _known, _METADATA)
    for key in ("name", "namespace"):
        if not _NAME.fullmatch(nested(obj, "metadata", text, key)):
            raise FieldError(
                "must be lower-case letters and digits, with - or . between", "metadata", key
            )
    if obj["kind"] == "CronJob":
        nested(obj, "spec", _known, _CRON_JOB)
        nested(obj, "spec", nested, "jobTemplate", _known, _TEMPLATE)
        nested(obj, "spec", nested, "jobTemplate", nested, "spec", _controller)
    elif obj["kind"] != "Pod":
        nested(obj, "spec", _controller)


def _controller(spec: Json) -> None:
    _known(spec, _CONTROLLER)
    nested(spec, "template", _known, _TEMPLATE)
    nested(spec, "template", nested, "metadata", _known, _METADATA)
    for key, types in (("strategy", "Recreate"), ("updateStrategy", "OnDelete")):
        nested(spec, key, _exactly, ("type", "rollingUpdate"))
        nested(spec, key, _one_of, "type", f"RollingUpdate {types}")
        nested(spec, key, nested, "rollingUpdate", _exactly, _ROLLING_UPDATE)


def check_pod_spec(spec: Json) -> None:
    _known(spec, _POD)
    if not each(spec, "containers", _container):
        raise FieldError("a pod needs at least one container", "containers")
    each(spec, "initContainers", _container)
    nested(spec, "resources", _resources)
    each(spec, "tolerations", _toleration)
    each(spec, "topologySpreadConstraints", _spread)
    nested(spec, "affinity", _affinity)


def check_selector(selector: Json) -> None:
    _exactly(selector, _SELECTOR)


def _known(raw: Json, fields: Collection[str]) -> None:
    """Refuse what is misspelt or misplaced. Any other field may be newer than this list."""
    for key in raw:
        if key in fields:
            continue
        if key in _ANYWHERE:
            raise FieldError("does not belong here; check its indentation", key)
        if get_close_matches(key.lower(), [field.lower() for field in fields], cutoff=0.8):
            raise FieldError(f"unknown field; {_hint(key, fields)}", key)


def _exactly(raw: Json, fields: Collection[str]) -> None:
    for key in raw:
        if key not in fields:
            raise FieldError(f"unknown field; {_hint(key, fields)}", key)


def _hint(written: str, known: Collection[str]) -> str:
    spellings = {name.lower(): name for name in known}
    nearest = get_close_matches(written.lower(), spellings, n=1)
    return (
        f"did you mean {spellings[nearest[0]]}?" if nearest else f"use {', '.join(sorted(known))}"
    )


def _one_of(raw: Json, key: str, choices: str, *, required: bool = False) -> None:
    value = text(raw, key)
    if value not in choices.split() and (value or required):
        raise FieldError(f"must be one of {', '.join(choices.split())}", key)


def _container(raw: Json) -> None:
    _known(raw, _CONTAINER)
    nested(raw, "resources", _resources)
    each(raw, "ports", _known, _PORT)


def _resources(raw: Json) -> None:
    _exactly(raw, _RESOURCES)
    for side in ("requests", "limits"):
        for name in section(raw, side):
            if not (name in _STANDARD_RESOURCES or "/" in name or name.startswith("hugepages-")):
                hint = _hint(name, [*_STANDARD_RESOURCES, "DOMAIN/NAME"])
                raise FieldError(f"unknown resource; {hint}", side, name)


def _toleration(raw: Json) -> None:
    _exactly(raw, _TOLERATION)
    _one_of(raw, "operator", "Equal Exists Gt Lt")
    _one_of(raw, "effect", "NoSchedule PreferNoSchedule NoExecute")


def _spread(raw: Json) -> None:
    _known(raw, _SPREAD)
    _one_of(raw, "whenUnsatisfiable", "DoNotSchedule ScheduleAnyway", required=True)
    _selects_in_a_topology(raw)


def _affinity(raw: Json) -> None:
    _exactly(raw, _AFFINITY)
    for side in raw:
        nested(raw, side, _exactly, _STRENGTHS)
    nested(raw, "nodeAffinity", optional, REQUIRED, _node_selector)
    nested(raw, "nodeAffinity", each, PREFERRED, nested, "preference", _node_term)
    for side in ("podAffinity", "podAntiAffinity"):
        nested(raw, side, each, REQUIRED, _pod_term)
        nested(raw, side, each, PREFERRED, nested, "podAffinityTerm", _pod_term)


def _node_selector(raw: Json) -> None:
    if not each(raw, "nodeSelectorTerms", _node_term):
        raise FieldError("needs at least one term", "nodeSelectorTerms")


def _node_term(raw: Json) -> None:
    _exactly(raw, _NODE_TERM)
    each(raw, "matchExpressions", _node_expression)


def _node_expression(raw: Json) -> None:
    _exactly(raw, ("key", "operator", "values"))
    _one_of(raw, "operator", "In NotIn Exists DoesNotExist Gt Lt", required=True)
    takes_values = "Exist" not in raw["operator"]
    if bool(texts(raw, "values")) != takes_values:
        problem = f"{raw['operator']} takes {'at least one value' if takes_values else 'no values'}"
        raise FieldError(problem, "values")


def _pod_term(raw: Json) -> None:
    _known(raw, _POD_TERM)
    texts(raw, "matchLabelKeys")
    texts(raw, "mismatchLabelKeys")
    _selects_in_a_topology(raw)


def _selects_in_a_topology(raw: Json) -> None:
    nested(raw, "labelSelector", check_selector)
    if not text(raw, "topologyKey"):
        raise FieldError("is required", "topologyKey")
