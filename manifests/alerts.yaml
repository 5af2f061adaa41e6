# Written by `make manifests`. Do not edit.
groups:
- name: kube-extender
  rules:
  - alert: ExtenderNotReady
    expr: extender_ready == 0
    for: 3m
    labels: {severity: critical}
    annotations:
      summary: The extender answers every call with an error, so its scheduler places nothing.
      description: /readyz and the log say which kind it is waiting for.
  - alert: ExtenderAbsent
    expr: absent(extender_ready)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No extender is being scraped.
  - alert: ExtenderWatchBehind
    expr: extender_watch_age_seconds > 25
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: The extender has not heard about {{ $labels.kind }} objects lately.
  - alert: ExtenderRuleFailing
    # The scheduler may try a refused pod only every five minutes.
    expr: increase(extender_rule_failures_total[10m]) > 0
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: Rule {{ $labels.rule }} keeps raising or running too long.
      description: If it is an enforced predicate, the pods that it fails on stay Pending.
  - alert: ExtenderReloadFailed
    expr: extender_reload_failed == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: The changed rules could not be put in force, so the old ones still apply.
      description: A restarted extender would not become ready. The log and the status page say why.
  - alert: ExtenderOutsideDataFailing
    expr: increase(extender_outside_data_failures_total[10m]) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Fetches of {{ $labels.name }} keep failing, so rules may be using old data.
  - alert: ExtenderBindsFailing
    expr: >
      sum by (instance) (rate(extender_requests_total{verb="bind", outcome="error"}[5m]))
      > 0.1 * sum by (instance) (rate(extender_requests_total{verb="bind"}[5m]))
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: More than a tenth of binds fail.
  - alert: ExtenderSlow
    expr: >
      histogram_quantile(0.99, sum by (instance, le)
      (rate(extender_request_duration_seconds_bucket{verb="filter"}[5m]))) > 0.25
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Filter calls are slow. The time of each rule shows which one is to blame.
  - alert: ExtenderReservationsExpiring
    expr: rate(extender_reservations_expired_total[10m]) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Nodes are reserved but no bind follows. Check the scheduler's bindVerb.
  - alert: ExtenderCannotReadObjects
    expr: extender_cache_unreadable_nodes > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Nodes take no pods because an object could not be read. The log names it.
