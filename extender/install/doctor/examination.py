"""Runs the checks in order."""

from collections.abc import AsyncIterator

from extender.feed.release import release_of
from extender.install.doctor.access import check_access, check_extender_access
from extender.install.doctor.agreement import check_rules
from extender.install.doctor.discovery import Found, find_scheduler
from extender.install.doctor.probe import run_probe
from extender.install.doctor.readiness import check_readiness
from extender.install.doctor.result import Result, finding, ok, skipped
from extender.install.doctor.scheduler_rights import scheduler_rights
from extender.install.doctor.setup import Setup, check_setup
from extender.kube.client import KubeClient
from extender.kube.errors import ApiError
from extender.model.releases import Release

GIVE_THE_FILE = "pass the scheduler's file with --scheduler-config"


async def examine(
    client: KubeClient, scheduler_name: str, setup: Setup | None, namespace: str, timeout: float
) -> AsyncIterator[Result]:
    """Raises KubeError if there is no cluster, or it refuses the credentials."""
    version = await client.version()
    yield ok(f"{client.server} runs Kubernetes {version}")
    found, why_not = None, f"no pod mounts one for {scheduler_name} from a ConfigMap"
    try:
        found = await find_scheduler(client, scheduler_name)
    except ApiError as error:
        if error.status != 403:
            raise
        why_not = str(error)
    release = (found and found.release) or release_of(version)
    setup = setup or (found.setup if found else None)
    if setup:
        for result in check_setup(setup, scheduler_name, release):
            yield result
    else:
        yield skipped(f"the scheduler's configuration was not checked: {why_not}", GIVE_THE_FILE)
    if found and found.unready:
        for result in await check_readiness(client, found.unready):
            yield result
    probe = await run_probe(client, scheduler_name, namespace, timeout)
    yield probe.result
    for failure in probe.failures:
        yield finding(failure, "correct the rule, or what it reads. The extender's log has more")
    decides = setup.decides if setup else not probe.scheduler_preempts
    if probe.report is not None:
        for result in check_rules(probe.report, setup, scheduler_name, decides=decides):
            yield result
    account = found.extender_account if found else None
    for result in await check_extender_access(client, account, evicts=decides):
        yield result
    yield await _check_scheduler_access(client, found, release, preempts=not decides)


async def _check_scheduler_access(
    client: KubeClient, found: Found | None, release: Release, *, preempts: bool
) -> Result:
    if not found or not found.scheduler_account:
        why = "it uses a kubeconfig of its own" if found else "its pod was not found"
        return skipped(f"the scheduler's rights were not checked: {why}")
    rights = scheduler_rights(release, found.gates, found.lease, preempts=preempts)
    return await check_access(client, found.scheduler_account, "the scheduler", rights)
