"""Runs the checks in order."""

from collections.abc import AsyncIterator

from extender.install.doctor.access import check_access
from extender.install.doctor.discovery import find_scheduler
from extender.install.doctor.probe import run_probe
from extender.install.doctor.result import Result, ok, skipped
from extender.install.doctor.setup import Setup, check_setup
from extender.kube.client import KubeClient
from extender.kube.errors import ApiError

GIVE_THE_FILE = "pass the scheduler's file with --scheduler-config"


async def examine(
    client: KubeClient, scheduler_name: str, setup: Setup | None, namespace: str, timeout: float
) -> AsyncIterator[Result]:
    """Raises KubeError if there is no cluster, or it refuses the credentials."""
    yield ok(f"{client.server} runs Kubernetes {await client.version()}")
    found, why_not = None, f"no pod mounts one for {scheduler_name} from a ConfigMap"
    try:
        found = await find_scheduler(client, scheduler_name)
    except ApiError as error:
        if error.status != 403:
            raise
        why_not = str(error)
    setup = setup or (found.setup if found else None)
    if setup:
        for result in check_setup(setup, scheduler_name):
            yield result
    else:
        yield skipped(f"the scheduler's configuration was not checked: {why_not}", GIVE_THE_FILE)
    probe = await run_probe(client, scheduler_name, namespace, timeout)
    yield probe.result
    evicts = setup.decides if setup else not probe.scheduler_preempts
    yield await check_access(client, found.account if found else None, evicts=evicts)
