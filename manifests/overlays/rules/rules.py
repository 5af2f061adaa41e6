"""Replace this with your own rules."""

from extender import predicate


@predicate("LicenceSeats")
def licence_seats(pod, node):
    if "licence" in pod.labels and sum("licence" in other.labels for other in node.pods) >= 2:
        return "node(s) had no free licence seat"
    return None
