// Drops UDP over IPv4 whose payload matches database 1, and counts the drops by pattern.
//
//	baleen db header > rex.h
//	clang -O2 -g -target bpf -I/usr/include/$(uname -m)-linux-gnu -c blocklist.c
//	baleen db load --id 1 patterns.txt
//	bpftool prog load blocklist.o /sys/fs/bpf/blocklist map name rex_databases pinned /sys/fs/bpf/baleen/rex_databases
//	bpftool net attach xdp pinned /sys/fs/bpf/blocklist dev eth0
//	bpftool map dump name drops
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "rex.h"

#define DATABASE 1
#define FRAGMENT_OFFSET 0x1fff

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_HASH);
	__uint(max_entries, 1024);
	__type(key, __u32);
	__type(value, __u64);
} drops SEC(".maps");

static void count_drop(__u32 pattern)
{
	__u64 one = 1, *count = bpf_map_lookup_elem(&drops, &pattern);

	if (count)
		*count += 1;
	else
		bpf_map_update_elem(&drops, &pattern, &one, BPF_ANY);
}

// With .frags the program also gets jumbo frames, of which data_end shows only the first buffer.
SEC("xdp.frags")
int blocklist(struct xdp_md *xdp)
{
	struct ethhdr *eth = (void *)(long)xdp->data;
	struct iphdr *ip = (void *)(eth + 1);

	if ((void *)(ip + 1) > (void *)(long)xdp->data_end || eth->h_proto != bpf_htons(ETH_P_IP) ||
	    ip->protocol != IPPROTO_UDP || ip->frag_off & bpf_htons(FRAGMENT_OFFSET))
		return XDP_PASS;

	// The IP length leaves out Ethernet's padding. If it lies, the scan refuses the range.
	__u32 headers = ip->ihl * 4 + sizeof(struct udphdr), length = bpf_ntohs(ip->tot_len) - headers;
	struct rex_scan_attr attr = { .database_id = DATABASE, .handler_flags = REX_SINGLE_SHOT };
	int err = bpf_xdp_scan_bytes(xdp, sizeof(*eth) + headers, length, &attr);

	// The sender chooses the range, so must not get past the scan by it. Other errors are the operator's.
	if (err == -REX_ERR_RANGE || err == -REX_ERR_LENGTH)
		return XDP_DROP;
	if (err < 0 || attr.nr_events == 0)
		return XDP_PASS;
	count_drop(attr.last_event.expression);
	return XDP_DROP;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
