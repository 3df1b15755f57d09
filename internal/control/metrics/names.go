package metrics

import "github.com/prometheus/client_golang/prometheus"

// A metric's name, kind and labels are promised: dashboards and alerts depend on them.
type metric struct {
	name, help string
	kind       prometheus.ValueType
	desc       *prometheus.Desc
}

// catalogue lists every metric.
var catalogue []metric

func define(kind prometheus.ValueType, name, help string, labels ...string) metric {
	m := metric{name, help, kind, prometheus.NewDesc(name, help, labels, nil)}
	catalogue = append(catalogue, m)
	return m
}

const counter, gauge = prometheus.CounterValue, prometheus.GaugeValue

var (
	up      = define(gauge, "baleen_up", "1 if the state of the filters could be read from the kernel.")
	healthy = define(gauge, "baleen_healthy", "1 if the health check finds no problem.")

	interfaces = define(gauge, "baleen_interfaces", "Interfaces that have a filter.")
	monitoring = define(gauge, "baleen_monitor_only", "1 if the policy on an interface only counts what it would do.", "interface")
	applied    = define(gauge, "baleen_policy_applied_timestamp_seconds", "When the policy in force on an interface was applied.", "interface", "hook", "policy")

	rulePackets  = define(counter, "baleen_packets_total", "Packets that a rule acted on.", "route", "profile", "rule", "verdict")
	ruleBytes    = define(counter, "baleen_bytes_total", "Bytes of the frames that a rule acted on.", "route", "profile", "rule", "verdict")
	routePackets = define(counter, "baleen_route_packets_total", "Packets that were decided on a route, by shared rules too.", "route", "profile", "verdict")
	routeBytes   = define(counter, "baleen_route_bytes_total", "Bytes of the frames that were decided on a route, by shared rules too.", "route", "profile", "verdict")

	matches = define(counter, "baleen_pattern_matches_total", "Scans of a list that ended at a pattern with this id.", "list", "id")

	cookies = define(counter, "baleen_syncookies_total", "SYN cookies that were sent, accepted and refused.", "outcome")

	addedRules = define(gauge, "baleen_added_rules", "Rules ahead of the policy, by who added them.", "origin")

	guardWatching  = define(gauge, "baleen_guard_watching", "1 while the guard gets samples, and knows enough to act.")
	attacksStarted = define(counter, "baleen_attacks_total", "Attacks that have begun since this process did.")
	attacksActive  = define(gauge, "baleen_attacks_active", "Attacks whose rules have not lapsed. The series with no target counts those that are not named.", "target", "kind", "route", "mode")

	feedAge      = define(gauge, "baleen_feed_age_seconds", "The time since the server last had the feed's good copy.", "list", "id")
	feedFollowed = define(gauge, "baleen_feed_followed", "0 if the feed's last download failed, is held back, or is not in force.", "list", "id")

	reloads     = define(counter, "baleen_reloads_total", "Attempts of this process to put a policy in force.", "result")
	lastReload  = define(gauge, "baleen_last_reload_successful", "0 if the last attempt to put a policy in force failed.")
	unconfirmed = define(gauge, "baleen_unconfirmed", "1 while a policy waits for baleen confirm.")

	fleetRevision  = define(gauge, "baleen_fleet_revision", "The revision that this node has taken from its group, or 0.", "group")
	fleetConnected = define(gauge, "baleen_fleet_connected", "1 while this node watches etcd.", "group")
	fleetFailing   = define(gauge, "baleen_fleet_revision_failed", "1 while this node cannot run the revision that it should.", "group")

	tableBytes    = define(gauge, "baleen_table_bytes", "Size of the sets, classifiers and automata of the policies in force.")
	tableEntries  = define(gauge, "baleen_table_entries", "Entries in use in a table of fixed size.", "table")
	tableCapacity = define(gauge, "baleen_table_capacity_entries", "Entries that a table of fixed size has room for.", "table")
	bans          = define(gauge, "baleen_bans", "Sources that a rule bans.", "route", "profile", "rule", "verdict")
)
