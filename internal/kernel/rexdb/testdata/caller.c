/* Programs that call the scanner as the tests ask. */
#include "rex.h"

#define BUFFER_SIZE 32768

struct call {
	__u32 offset, length;
	__s32 err;
	struct rex_scan_attr attr;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct call);
} calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u8[BUFFER_SIZE]);
} buffers SEC(".maps");

/* A caller has stack and a call frame of its own. */
static __attribute__((noinline)) int scan(struct xdp_md *xdp, struct call *call, const void *buffer)
{
	volatile __u64 stack[8] = {};

	if (call->offset == ~0U)
		return bpf_scan_bytes(buffer, call->length, &call->attr) + stack[0];
	return bpf_xdp_scan_bytes(xdp, call->offset, call->length, &call->attr);
}

/* Makes the call in the map: on the buffer if its offset is -1, and else on the packet. */
SEC("xdp.frags")
int asked(struct xdp_md *xdp)
{
	__u32 zero = 0;
	struct call *call = bpf_map_lookup_elem(&calls, &zero);
	void *buffer = bpf_map_lookup_elem(&buffers, &zero);

	if (!call || !buffer)
		return XDP_ABORTED;
	call->err = scan(xdp, call, buffer);
	return XDP_PASS;
}

/* Returns the id of a match in database 1 after a UDP packet's headers, 0 for none, or an error. */
SEC("xdp")
int single_shot(struct xdp_md *xdp)
{
	struct rex_scan_attr attr = { .database_id = 1, .handler_flags = REX_SINGLE_SHOT };
	int err = bpf_xdp_scan_bytes(xdp, 42, xdp->data_end - xdp->data - 42, &attr);

	return err ? err : attr.last_event.expression;
}

#ifdef REX_NO_PROBE_READ
/* Returns the id of a match in database 1 in the first 64 bytes after a UDP packet's headers, by way of the stack. */
SEC("xdp")
int on_stack(struct xdp_md *xdp)
{
	struct rex_scan_attr attr = { .database_id = 1 };
	char text[64] = {};
	int err = bpf_xdp_load_bytes(xdp, 42, text, sizeof(text)) ?: bpf_scan_bytes(text, sizeof(text), &attr);

	return err ? err : attr.last_event.expression;
}
#endif

char LICENSE[] SEC("license") = "Dual MIT/GPL";
