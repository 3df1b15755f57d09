/* The two calls. Unless a first look at the packet decides, the text is copied to the scan's state. */

/* How many bytes the head automaton reads in the packet itself. Most are dead by then. */
#define REX__HEAD_STEPS 16

REX__INLINE __u32 rex__slot_of(__u32 id, __u32 try)
{
	return (id + try * (id * REX__SLOT_MULTIPLIER >> 20 | 1)) % REX__SLOTS;
}

/* Returns the slot of a database, or one that the map does not have. */
REX__GLOBAL __u32 rex__seek(__u32 id)
{
	REX__ROLLED
	for (__u32 try = 0; try < REX__TRIES; try++) {
		const struct rex__chunk *db = rex__chunk_of(rex__slot_of(id, try), 0);

		if (db && db->label.id == id)
			return rex__slot_of(id, try);
	}
	return REX__SLOTS;
}

REX__INLINE long rex__find(struct rex__request *request, const struct rex__chunk **db)
{
	if (request->flags & ~REX_SINGLE_SHOT)
		return -REX_ERR_FLAGS;
	*db = rex__chunk_of(request->slot = rex__slot_of(request->database_id, 0), 0);
	if (__builtin_expect(!*db || (*db)->label.id != request->database_id, 0)) {
		*db = rex__chunk_of(request->slot = rex__seek(request->database_id), 0);
		if (!*db || (*db)->label.id != request->database_id)
			return -REX_ERR_DATABASE;
	}
	return (*db)->label.format == REX__FORMAT ? 0 : -REX_ERR_FORMAT;
}

/* Readies a scan to begin at the beginning. */
REX__INLINE void rex__rewind(struct rex__scan *s, const struct rex__chunk *db)
{
	s->searched = 0;
	s->filter = 0;
	s->probe = db->database.filters[0].span;
}

REX__INLINE void rex__attempt(struct rex__scan *s, const struct rex__chunk *db)
{
	struct rex__loop loop = { s, db, 0 };

	s->request.found.count = 0;
	s->owing = REX__OWING_NONE;
	s->stale = 0;
	s->spent = 0;
	s->repaid = REX__GRACE;
	s->op_cost = rex__op_cost(s->length);
	if (!s->searched)
		bpf_loop(db->database.search_count, rex__each_search, &loop, 0);
	if (!s->request.found.count && db->database.filter_count)
		bpf_loop(REX__MAX_FILTERS * (REX_MAX_LENGTH + 1), rex__each_hit, &loop, 0);
	if (!s->request.found.count && s->owing != REX__OWING_NONE)
		rex__settle(&loop);
}

/* An update of rex_databases returns only when running programs have ended, so a scan meets one swap at most. */
REX__INLINE long rex__scan_text(struct rex__scan *s, const struct rex__chunk *db, __u64 length, struct rex__request *request)
{
	s->request.flags = request->flags;
	s->length = length;
	REX__UNROLLED
	for (int attempt = 0; attempt < 2; attempt++) {
		s->request.slot = request->slot;
		rex__attempt(s, db);
		if (!s->stale) {
			request->found = s->request.found;
			return 0;
		}
		long err = rex__find(request, &db);
		if (err)
			return err;
		rex__rewind(s, db);
	}
	return -REX_ERR_BUSY;
}

/* Returns REX__GO_ON if the first bytes rule out every search, REX__STOP if they end the scan, and else REX__SKIP. */
REX__INLINE int rex__try_head(struct xdp_md *xdp, const struct rex__chunk *db, __u64 offset, __u64 length,
			      struct rex__request *request)
{
	if (!db->database.search_count)
		return REX__GO_ON;
	const __u8 *text = (__u8 *)(long)xdp->data + rex__masked(offset, 0x7fff);
	if (!db->database.head || length < REX__HEAD_STEPS || offset > 0x7fff)
		return REX__SKIP;
	REX__OPAQUE(text);
	if (text + REX__HEAD_STEPS > (__u8 *)(long)xdp->data_end)
		return REX__SKIP;
	const struct rex__automaton *a = rex__within(db, db->database.head);
	__u64 cell = 0, read;

	REX__UNROLLED
	for (read = 1; read <= REX__HEAD_STEPS; read++)
		if ((cell = rex__transition(a, cell, text[read - 1])) & 1)
			break;
	if (!(cell & 1) || !rex__reportable(request, cell))
		return cell == REX__DEAD ? REX__GO_ON : REX__SKIP;
	request->found.count = 1;
	request->found.id = *(const __u32 *)rex__within(db, rex__id_offset(a, cell));
	request->found.to = read;
	return REX__STOP;
}

/* How often a scan goes back to skimming after marks that came to nothing. */
#define REX__SKIMS 100

/*
 * Goes on from where a skim has left a filter, or with REX__CLEAN from the searches. Pairs of numbers share an
 * argument, which spares the caller's stack.
 */
REX__GLOBAL long rex__scan_rest(struct xdp_md *xdp, const struct rex__chunk *db, struct rex__request *request,
				__u64 offset_and_length, __u64 filter_and_probe)
{
	if (!db || !request)
		return -REX_ERR_BUFFER;
	__u64 offset = offset_and_length >> 32, length = (__u32)offset_and_length;
	__u64 filter = filter_and_probe >> 32, probe = (__u32)filter_and_probe;

	REX__ROLLED
	for (__u64 turn = 0; turn < REX__SKIMS && probe < REX__SUSPECT; turn++) {
		probe = rex__skim(xdp, db, filter, probe, offset + length);
		__u64 clean = probe / REX__CLEAN; /* 0 or 1, since Linux 6.1 cannot follow a branch through so many turns */

		REX__OPAQUE(clean);
		if ((filter += clean) >= db->database.filter_count)
			return 0;
		probe = probe % REX__CLEAN + clean * rex__first_probe(db, filter, offset);
	}
	struct rex__scan *s = rex__lookup(&rex__scans, 0);
	if (!s)
		return -REX_ERR_BUFFER;
	rex__rewind(s, db);
	if (probe != REX__CLEAN) {
		s->searched = 1;
		s->filter = filter;
		s->probe = (probe & ~REX__SUSPECT) - offset;
	}
	if (length && bpf_xdp_load_bytes(xdp, offset, s->text, REX__AT_MOST(length - 1, REX_MAX_LENGTH - 1) + 1))
		return -REX_ERR_RANGE;
	return rex__scan_text(s, db, length, request);
}

/* This much is in the caller, since a call costs as much as a whole scan that its first bytes decide. */
REX__INLINE long rex__scan_packet(struct xdp_md *xdp, __u64 offset, __u64 length, struct rex__request *request)
{
	const __u64 furthest = 0xffff; /* offset at which the kernel reads a packet */
	const struct rex__chunk *db;
	long err = rex__find(request, &db);

	if (err)
		return err;
	const __u8 *data = (void *)(long)xdp->data, *data_end = (void *)(long)xdp->data_end;
	if (offset > furthest || (offset + length > (__u64)(data_end - data) && offset + length > bpf_xdp_get_buff_len(xdp)))
		return -REX_ERR_RANGE;
	if (length > REX_MAX_LENGTH)
		return -REX_ERR_LENGTH;
	if (length < db->database.min_length)
		return 0;
	__u64 range = offset << 32 | length, probe = REX__CLEAN;

	REX__OPAQUE(range);
	int head = rex__try_head(xdp, db, range >> 32, (__u32)range, request);
	if (head == REX__STOP)
		return 0;
	if (head == REX__GO_ON) {
		REX__UNROLLED
		for (__u64 filter = 0; filter < REX__MAX_FILTERS && filter < db->database.filter_count; filter++) {
			REX__OPAQUE(range);
			probe = rex__skim(xdp, db, filter, rex__first_probe(db, filter, range >> 32), (range >> 32) + (__u32)range);
			if (probe != REX__CLEAN) {
				probe |= filter << 32;
				break;
			}
		}
		if (probe == REX__CLEAN)
			return 0;
	}
	return rex__scan_rest(xdp, db, request, range, probe);
}

/* The text is in place already, unless copy_err is set. */
REX__GLOBAL long rex__scan_buffer(struct rex__scan *s, long copy_err, __u64 length, struct rex__request *request)
{
	const struct rex__chunk *db;

	if (!s || !request)
		return -REX_ERR_BUFFER;
	long err = rex__find(request, &db);
	if (err)
		return err;
	REX__OPAQUE(copy_err); /* Linux 6.1 cannot follow the two tests if clang joins them */
	if (copy_err)
		return copy_err;
	rex__rewind(s, db);
	return length < db->database.min_length ? 0 : rex__scan_text(s, db, length, request);
}

REX__INLINE int rex__answer(long err, const struct rex__request *request, struct rex_scan_attr *attr)
{
	if (!err && request->found.count) {
		attr->nr_events += request->found.count;
		attr->last_event.expression = request->found.id;
		attr->last_event.from = request->found.from;
		attr->last_event.to = request->found.to;
		attr->last_event.flags = 0;
	}
	return err;
}

REX__INLINE int bpf_xdp_scan_bytes(const struct xdp_md *xdp, __u32 offset, __u32 len, struct rex_scan_attr *attr)
{
	struct rex__request request = { attr->database_id, attr->handler_flags, 0, { 0 } };

	return rex__answer(rex__scan_packet((struct xdp_md *)xdp, offset, len, &request), &request, attr);
}

REX__INLINE long rex__copy_buffer(struct rex__scan *s, const void *buf, __u64 length)
{
#ifdef REX_NO_PROBE_READ
	struct bpf_dynptr text;

	if (bpf_dynptr_from_mem(s->text, REX_MAX_LENGTH, 0, &text))
		return -1;
	return bpf_dynptr_write(&text, 0, (void *)buf, length, 0);
#else
	/* The verifier prints the next line, with its comment, when it refuses the helper. */
	return bpf_probe_read_kernel(s->text, REX__AT_MOST(length, REX_MAX_LENGTH), buf); /* under lockdown, define REX_NO_PROBE_READ */
#endif
}

REX__INLINE int bpf_scan_bytes(const void *buf, __u32 size, struct rex_scan_attr *attr)
{
	struct rex__request request = { attr->database_id, attr->handler_flags, 0, { 0 } };
	struct rex__scan *s = rex__lookup(&rex__scans, 0);
	__u64 length = size;
	long err = 0;

	if (!s)
		return -REX_ERR_BUFFER;
	if (length > REX_MAX_LENGTH)
		err = -REX_ERR_LENGTH;
	else if (rex__copy_buffer(s, buf, length))
		err = -REX_ERR_BUFFER;
	return rex__answer(rex__scan_buffer(s, err, length, &request), &request, attr);
}

#endif /* BALEEN_REX_H */
