"""Rewrites a profile's `plugins` for a mode, so that it still asks for the same rules.

In a file whose extender decides, `multiPoint.disabled` hands a plugin over to the extender. So a
rule that is really off is disabled under `filter`, `score` or `postFilter`, and a weight stands
under `score.enabled`. There it costs nothing: the scheduler never scores a lone node.
"""

from collections.abc import Collection

from extender.install import scheduler_plugins
from extender.model.fields import Json
from extender.model.releases import Release
from extender.policy.configuration import Plugins
from extender.policy.in_tree import EVERY_PLUGIN, REPLACED, Running, disables, running

_KEPT_FILTERS = ("VolumeBinding", "DynamicResources", "NodeDeclaredFeatures")


def handed_over(plugins: Plugins, wanted: Running, release: Release) -> Json:
    """With the plugins that the engine replaces turned off in the scheduler."""
    points = plugins.as_written()
    for point in ("filter", "postFilter"):
        # To undo a "*" we would have to enable a plugin, and then the scheduler would run it.
        if {"name": EVERY_PLUGIN} in points.get(point, {}).get("disabled", ()):
            inherited = [*_KEPT_FILTERS, *(plugin.name for plugin in plugins.multi_point.enabled)]
            points[point]["disabled"] = [{"name": name} for name in dict.fromkeys(inherited)]
    for point in plugins.by_point():
        for side in ("enabled", "disabled"):
            _remove(points, point, side, REPLACED)
    for point, names in scheduler_plugins.replaced_in(release).items():
        _remove(points, point, "disabled", names)
        for name in names:
            _add(points, point, "disabled", name)
    return _restated(points, wanted, decides=True)


def left_with_the_scheduler(plugins: Plugins, wanted: Running, *, decides: bool) -> Json:
    """Unchanged, unless the mode changes what `multiPoint.disabled` means for it."""
    points = plugins.as_written()
    if not decides and running(plugins, decides=False) != wanted:
        _remove(points, "multiPoint", "disabled", REPLACED)
        multi_point = Plugins.read(points).multi_point
        enabled = {plugin.name for plugin in multi_point.enabled}
        for name in REPLACED:
            if name in _names(wanted) - enabled and disables(multi_point, name):  # by a "*"
                _add(points, "multiPoint", "enabled", name)
    return _restated(points, wanted, decides=decides)


def _names(on: Running) -> set[str]:
    return {*on.filters, *on.weights, *(["DefaultPreemption"] if on.preempts else [])}


def _restated(points: Json, wanted: Running, *, decides: bool) -> Json:
    now = running(Plugins.read(points), decides=decides)
    for name in sorted(now.filters - wanted.filters):
        _add(points, "filter", "disabled", name)
    for name in sorted(now.weights.keys() - wanted.weights.keys()):
        _add(points, "score", "disabled", name)
    for name, weight in wanted.weights.items():
        if now.weights.get(name) != weight:
            _add(points, "score", "enabled", name, weight=weight)
    if now.preempts and not wanted.preempts:
        _add(points, "postFilter", "disabled", "DefaultPreemption")
    return points


def _add(points: Json, point: str, side: str, name: str, **fields: int) -> None:
    points.setdefault(point, {}).setdefault(side, []).append({"name": name, **fields})


def _remove(points: Json, point: str, side: str, names: Collection[str]) -> None:
    sides = points.get(point, {})
    if kept := [plugin for plugin in sides.get(side, ()) if plugin["name"] not in names]:
        sides[side] = kept
    else:
        sides.pop(side, None)
    if not sides:
        points.pop(point, None)
