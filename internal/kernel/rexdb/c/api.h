/* SPDX-License-Identifier: MIT */
/*
 * Regular expressions for XDP programs, on a stock Linux 6.1 or later. Printed by `baleen db header`.
 *
 * Include it in one file of a program, and compile with: clang -O2 -g -target bpf
 * Give the program the map that `baleen db load` pins, /sys/fs/bpf/baleen/rex_databases.
 *
 * Names that start with rex__ or REX__ are private.
 */
#ifndef BALEEN_REX_H
#define BALEEN_REX_H

#ifndef __VMLINUX_H__
#include <linux/bpf.h>
#endif
#include <bpf/bpf_helpers.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the scanner needs a little-endian machine"
#endif

/* The most bytes that one call scans. */
#define REX_MAX_LENGTH 30720

/* For handler_flags: stop at the first match that is confirmed, which need not be the first to end. */
#define REX_SINGLE_SHOT 1

/* A scan returns 0, with or without a match, or the negative of one of these. */
#define REX_ERR_LENGTH 7   /* E2BIG: more than REX_MAX_LENGTH bytes */
#define REX_ERR_FORMAT 8   /* ENOEXEC: the database has a table format that this header does not know */
#define REX_ERR_DATABASE 9 /* EBADF: no database has the id */
#define REX_ERR_BUSY 11    /* EAGAIN: the database was replaced twice during the scan, which Baleen never does */
#define REX_ERR_BUFFER 14  /* EFAULT: the buffer cannot be read */
#define REX_ERR_FLAGS 22   /* EINVAL: an unknown bit in handler_flags */
#define REX_ERR_RANGE 34   /* ERANGE: the range is not inside the packet */

/* Offsets count from the first byte that is scanned. */
struct rex_event {
	__u32 expression; /* the id of the pattern */
	__u64 from;       /* where the match starts, if the pattern has flag L; else 0 */
	__u64 to;         /* just past its last byte */
	__u64 flags;      /* 0 */
};

struct rex_scan_attr {
	__u32 database_id;
	__u32 handler_flags;
	__u32 nr_events;             /* a scan adds the number of its matches */
	struct rex_event last_event; /* a match that ends last; unchanged if there is none */
};

/* Scans len bytes of a packet from offset on, in any of its buffers. */
static int bpf_xdp_scan_bytes(const struct xdp_md *xdp, __u32 offset, __u32 len, struct rex_scan_attr *attr);

/*
 * Scans size bytes of the stack, of a map value or of a packet. The verifier does not check size against the buffer.
 * A program that calls this needs a licence compatible with the GPL.
 *
 * Under lockdown=confidentiality the kernel refuses the helper that reads the buffer. Define REX_NO_PROBE_READ before
 * this header to do without it. Then buf must be on the stack or in a map value, and the verifier does check size.
 */
static int bpf_scan_bytes(const void *buf, __u32 size, struct rex_scan_attr *attr);
