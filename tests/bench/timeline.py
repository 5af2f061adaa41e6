"""When each pod with a label was first seen, bound and told to leave, by one watch's clock."""

import statistics
import threading
import time
from contextlib import closing, contextmanager
from urllib.parse import urlencode

import orjson

from tests.live.process import wait_for

LABEL = "timed"
TIMED = {LABEL: "yes"}


class Timeline:
    def __init__(self):
        self.created, self.bound, self.leaving = {}, {}, {}

    def wait(self, times, count, timeout=180):
        """Until `times`, one of the three, holds that many pods. Gives the last one's time."""
        wait_for(lambda: len(times) >= count, timeout, what=f"{count} pods")
        return max(times.values())

    def waits(self):
        """The median and the 99th percentile of the time from creation to bind, in words."""
        seconds = [at - self.created[name] for name, at in self.bound.items()]
        cuts = statistics.quantiles(seconds, n=100, method="inclusive")
        return f"p50 {cuts[49] * 1000:,.0f} ms, p99 {cuts[98] * 1000:,.0f} ms"

    def note(self, pod):
        name, now = pod["metadata"]["name"], time.monotonic()
        self.created.setdefault(name, now)
        if pod["spec"].get("nodeName"):
            self.bound.setdefault(name, now)
        if "deletionTimestamp" in pod["metadata"]:
            self.leaving.setdefault(name, now)


@contextmanager
def timeline_of(plane):
    """Of the changes that are made during the block."""
    timeline, stop, since = Timeline(), threading.Event(), plane.etcd.revision()

    def follow():
        position = since
        while not stop.is_set():
            query = {"watch": 1, "labelSelector": LABEL, "timeoutSeconds": 2}
            query = urlencode(query | {"resourceVersion": position, "allowWatchBookmarks": "true"})
            with closing(plane.connect()) as link:
                headers = {"Authorization": f"Bearer {plane.token}"}
                link.request("GET", f"/api/v1/namespaces/default/pods?{query}", headers=headers)
                for event in map(orjson.loads, link.getresponse()):
                    position = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] in ("ADDED", "MODIFIED"):
                        timeline.note(event["object"])

    thread = threading.Thread(target=follow)
    thread.start()
    try:
        yield timeline
    finally:
        stop.set()
        thread.join()
