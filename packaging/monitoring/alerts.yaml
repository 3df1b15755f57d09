# Alert rules for Prometheus. The thresholds of BaleenFlood and BaleenSYNFlood suit a small server: fit them to yours.
groups:
  - name: baleen
    rules:
      - alert: BaleenDown
        expr: up{job="baleen"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: baleen serve does not answer. A filter runs on, but nothing attaches it again.

      - alert: BaleenNotFiltering
        expr: baleen_interfaces == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No interface has a filter.

      - alert: BaleenUnhealthy
        expr: baleen_healthy == 0 or baleen_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon has a problem, which /healthz or its log names.

      - alert: BaleenReloadFailed
        expr: baleen_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A new policy was refused, and the old one is still in force.

      - alert: BaleenRevisionFailed
        expr: baleen_fleet_revision_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The node cannot run the revision of {{ $labels.group }}, and runs an earlier one.

      - alert: BaleenFleetLost
        expr: baleen_fleet_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The node cannot follow etcd. It filters on, but no push reaches it.

      - alert: BaleenFeedNotFollowed
        expr: baleen_feed_followed == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: 'The filter has an old copy of the feed of {{ $labels.list }}. baleen status says why.'

      - alert: BaleenUnderAttack
        expr: baleen_attacks_active > 0
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ if $labels.target }}{{ $labels.kind }} on {{ $labels.target }}.{{ else }}{{ $value }} more attacks are under way.{{ end }}
            {{- if eq $labels.mode "monitor" }} The guard only monitors it.{{ end }}

      - alert: BaleenGuardNotWatching
        expr: baleen_guard_watching == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The policy has a guard, but it would notice no flood. The daemon's log says why.

      - alert: BaleenFlood
        expr: sum without (route, profile, rule, verdict) (rate(baleen_packets_total{verdict=~"drop|challenge"}[2m])) > 10000
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanize }} packets a second are dropped or challenged.'

      - alert: BaleenRouteShut
        # A route that passed traffic in the last hour now drops all of it: an outage, or a rule that is too wide.
        expr: >-
          sum without (verdict) (rate(baleen_route_packets_total{verdict="drop"}[2m])) > 10
          and sum without (verdict) (rate(baleen_route_packets_total{verdict="pass"}[2m])) == 0
          and sum without (verdict) (rate(baleen_route_packets_total{verdict="pass"}[1h])) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The route {{ $labels.route }} has stopped passing packets.

      - alert: BaleenSYNFlood
        expr: >-
          rate(baleen_syncookies_total{outcome="sent"}[2m])
          - ignoring (outcome) rate(baleen_syncookies_total{outcome="accepted"}[2m]) > 1000
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanize }} SYNs a second lead to no connection.'

      - alert: BaleenTableFull
        expr: baleen_table_entries / baleen_table_capacity_entries > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The table of {{ $labels.table }} is {{ $value | humanizePercentage }} full.
