# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="baleen"}', values: '1 1 0x9'}
      - {series: 'up{job="other"}', values: '0x11'}
    alert_rule_test:
      - {alertname: BaleenDown, eval_time: 3m}
      - alertname: BaleenDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: baleen, severity: warning}
            exp_annotations: {summary: 'baleen serve does not answer. A filter runs on, but nothing attaches it again.'}

  - interval: 1m
    input_series:
      - {series: 'baleen_interfaces', values: '1 0 1 0x9'}
    alert_rule_test:
      - {alertname: BaleenNotFiltering, eval_time: 2m}
      - alertname: BaleenNotFiltering
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: 'No interface has a filter.'}

  - interval: 1m
    input_series:
      - {series: 'baleen_healthy{instance="a"}', values: '1 1 0x9'}
      - {series: 'baleen_up{instance="a"}', values: '1 1 0x9'}
      - {series: 'baleen_healthy{instance="b"}', values: '1x11'}
      - {series: 'baleen_up{instance="b"}', values: '1 1 0x9'}
    alert_rule_test:
      - {alertname: BaleenUnhealthy, eval_time: 3m}
      - alertname: BaleenUnhealthy
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: 'The daemon has a problem, which /healthz or its log names.'}
          - exp_labels: {instance: b, severity: critical}
            exp_annotations: {summary: 'The daemon has a problem, which /healthz or its log names.'}

  - interval: 1m
    input_series:
      - {series: 'baleen_last_reload_successful', values: '1 0x7 1x3'}
    alert_rule_test:
      - {alertname: BaleenReloadFailed, eval_time: 4m}
      - alertname: BaleenReloadFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 'A new policy was refused, and the old one is still in force.'}
      - {alertname: BaleenReloadFailed, eval_time: 10m}

  - interval: 1m
    input_series:
      - {series: 'baleen_packets_total{rule="a",verdict="drop"}', values: '0+360000x10'}
      - {series: 'baleen_packets_total{rule="b",verdict="drop"}', values: '0x4 360000+360000x5'}
      - {series: 'baleen_packets_total{rule="c",verdict="would-drop"}', values: '0+6000000x10'}
    alert_rule_test:
      - {alertname: BaleenFlood, eval_time: 4m}
      - alertname: BaleenFlood
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: '12k packets a second are dropped or challenged.'}

  - interval: 1m
    input_series:
      - {series: 'baleen_route_packets_total{route="game",verdict="pass"}', values: '0+60000x5 300000x9'}
      - {series: 'baleen_route_packets_total{route="game",verdict="drop"}', values: '0+6000x15'}
      - {series: 'baleen_route_packets_total{route="closed",verdict="pass"}', values: '0x15'}
      - {series: 'baleen_route_packets_total{route="closed",verdict="drop"}', values: '0+6000x15'}
    alert_rule_test:
      - {alertname: BaleenRouteShut, eval_time: 5m}
      - alertname: BaleenRouteShut
        eval_time: 12m
        exp_alerts:
          - exp_labels: {route: game, severity: critical}
            exp_annotations: {summary: 'The route game has stopped passing packets.'}

  - interval: 1m
    input_series:
      - {series: 'baleen_syncookies_total{outcome="sent"}', values: '0+120000x10'}
      - {series: 'baleen_syncookies_total{outcome="accepted"}', values: '0+120000x4 480000x5'}
    alert_rule_test:
      - {alertname: BaleenSYNFlood, eval_time: 4m}
      - alertname: BaleenSYNFlood
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: '2k SYNs a second lead to no connection.'}

  - interval: 1m
    input_series:
      - {series: 'baleen_table_entries{table="bans"}', values: '10 90x9'}
      - {series: 'baleen_table_capacity_entries{table="bans"}', values: '100x10'}
    alert_rule_test:
      - {alertname: BaleenTableFull, eval_time: 4m}
      - alertname: BaleenTableFull
        eval_time: 8m
        exp_alerts:
          - exp_labels: {table: bans, severity: warning}
            exp_annotations: {summary: 'The table of bans is 90% full.'}

  - interval: 1m
    input_series:
      - {series: 'baleen_fleet_revision_failed{group="web"}', values: '0 1x9'}
      - {series: 'baleen_fleet_connected{group="web"}', values: '1 0x9'}
    alert_rule_test:
      - {alertname: BaleenRevisionFailed, eval_time: 4m}
      - {alertname: BaleenFleetLost, eval_time: 4m}
      - alertname: BaleenRevisionFailed
        eval_time: 8m
        exp_alerts:
          - exp_labels: {group: web, severity: warning}
            exp_annotations: {summary: 'The node cannot run the revision of web, and runs an earlier one.'}
      - alertname: BaleenFleetLost
        eval_time: 8m
        exp_alerts:
          - exp_labels: {group: web, severity: warning}
            exp_annotations: {summary: 'The node cannot follow etcd. It filters on, but no push reaches it.'}

  - interval: 1m
    input_series:
      - {series: 'baleen_attacks_active', values: '0x3 7 0x5'}
      - {series: 'baleen_attacks_active{target="192.0.2.1 udp port 53",kind="random subdomains",route="dns",mode="enforce"}', values: '_ _ 1x2 stale'}
      - {series: 'baleen_attacks_active{target="192.0.2.0/24",kind="NTP reflection",mode="monitor"}', values: '_x4 1 stale'}
    alert_rule_test:
      - {alertname: BaleenUnderAttack, eval_time: 1m}
      - alertname: BaleenUnderAttack
        eval_time: 4m
        exp_alerts:
          - exp_labels: {target: 192.0.2.1 udp port 53, kind: random subdomains, route: dns, mode: enforce, severity: warning}
            exp_annotations: {summary: 'random subdomains on 192.0.2.1 udp port 53.'}
          - exp_labels: {target: 192.0.2.0/24, kind: NTP reflection, mode: monitor, severity: warning}
            exp_annotations: {summary: 'NTP reflection on 192.0.2.0/24. The guard only monitors it.'}
          - exp_labels: {severity: warning}
            exp_annotations: {summary: '7 more attacks are under way.'}
      - {alertname: BaleenUnderAttack, eval_time: 6m}

  - interval: 1m
    input_series:
      - {series: 'baleen_guard_watching', values: '0 1 1 0x9'}
    alert_rule_test:
      - {alertname: BaleenGuardNotWatching, eval_time: 6m}
      - alertname: BaleenGuardNotWatching
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The policy has a guard, but it would notice no flood. The daemon's log says why."}

  - interval: 1m
    input_series:
      - {series: 'baleen_feed_followed{list="abusers",id="1"}', values: '1 0x70'}
    alert_rule_test:
      - {alertname: BaleenFeedNotFollowed, eval_time: 50m}
      - alertname: BaleenFeedNotFollowed
        eval_time: 65m
        exp_alerts:
          - exp_labels: {list: abusers, id: '1', severity: warning}
            exp_annotations: {summary: 'The filter has an old copy of the feed of abusers. baleen status says why.'}
