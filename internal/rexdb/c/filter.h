/* Filters, which find the few places at which a pattern may match. */

#define REX__GRAM_SIZE 4
#define REX__CLEAN (1 << 30)

/* A block of probes shares one branch. One call sweeps enough blocks for an ordinary frame. */
#define REX__PROBES(stride) ((stride) <= 2 ? 16 : 8)
#define REX__BLOCKS(stride) (1536 / (REX__PROBES(stride) * (stride)))

/* Calls f with the filter's shape as constants, so that each gets code of its own. */
#define REX__BY_STRIDE(s, f, ...)                                                                    \
	((s) <= 4 ? ((s) <= 2 ? ((s) == 1 ? f(__VA_ARGS__, 1) : f(__VA_ARGS__, 2)) :                 \
				((s) == 3 ? f(__VA_ARGS__, 3) : f(__VA_ARGS__, 4))) :                \
	 (s) <= 6 ? ((s) == 5 ? f(__VA_ARGS__, 5) : f(__VA_ARGS__, 6)) :                             \
		    ((s) == 8 ? f(__VA_ARGS__, 8) : (s) == 12 ? f(__VA_ARGS__, 12) : f(__VA_ARGS__, 16)))
#define REX__BY_SHAPE(filter, f, ...)                                                                \
	((filter)->mark_multiplier ? REX__BY_STRIDE((filter)->stride, f, __VA_ARGS__, 1) :           \
				     REX__BY_STRIDE((filter)->stride, f, __VA_ARGS__, 0))

REX__INLINE const struct rex__filter *rex__filter_of(const struct rex__scan *s, const struct rex__chunk *db)
{
	return &db->database.filters[rex__masked(s->filter, REX__MAX_FILTERS - 1)];
}

/* Tries the entries of the gram that ends at the given offset. */
REX__GLOBAL long rex__bucket(struct rex__scan *s, const struct rex__chunk *db, __u64 end)
{
	if (!s || !db)
		return REX__STOP;
	const __u8 *text = s->text + REX__AT_MOST(end, REX_MAX_LENGTH);
	const struct rex__filter *f = rex__filter_of(s, db);
	__u64 gram = *(const __u32 *)(text - REX__GRAM_SIZE) & f->gram_mask;
	__u64 index = (__u32)(gram * f->bucket_multiplier) >> f->bucket_shift;
	const __u32 *bucket = rex__record(s, db, f->buckets + index * sizeof(*bucket));
	if (!bucket)
		return REX__STOP;
	__u64 size = bucket[1] - bucket[0];
	if (!size)
		return REX__GO_ON;
	const struct rex__entry *e = rex__record(s, db, bucket[0]);
	if (!e)
		return REX__STOP;

	REX__ROLLED
	for (__u64 seen = sizeof(*e); seen <= REX__MAX_BUCKET * sizeof(*e); seen += sizeof(*e), e++) {
		const __u8 *checked = text - 128 + rex__masked(128 - e->check_back, 0xff);

		/* What is checked past the text is harmless, since the automata know where it ends. */
		if (e->gram == gram && (*(const __u64 *)checked & e->mask) == e->value &&
		    rex__confirm(s, db, e->trigger, end - e->factor_back) != REX__GO_ON)
			return REX__STOP;
		REX__OPAQUE(size);
		if (seen >= size)
			break;
	}
	return REX__GO_ON;
}

/* The constants of a filter, for registers. */
struct rex__prober {
	const __u8 *marks;
	__u64 multiplier, mark_mask, gram_mask;
};

REX__INLINE struct rex__prober rex__prober_of(const struct rex__chunk *db, const struct rex__filter *f)
{
	struct rex__prober p = { rex__within(db, f->marks), f->mark_multiplier, f->mark_mask, f->gram_mask };

	REX__OPAQUE(p.marks);
	return p;
}

/* Returns the mark of the gram in the four bytes at word. */
REX__INLINE __u64 rex__probe(const struct rex__prober *p, const __u8 *word, const int hashed)
{
	__u64 mark = hashed ? (*(const __u32 *)word & p->gram_mask) * p->multiplier >> 46 & p->mark_mask :
			      *(const __u16 *)(word + 2);

	asm volatile("%0 += %1" : "+r"(mark) : "r"(p->marks)); /* clang would copy the pointer first */
	return *(const __u8 *)mark;
}

REX__INLINE __u64 rex__block(const struct rex__prober *p, const __u8 *word, const int hashed, const __u64 stride)
{
	__u64 marks = 0;

	REX__UNROLLED
	for (__u64 i = 0; i < REX__PROBES(stride); i++) {
		marks |= rex__probe(p, word + i * stride, hashed);
		REX__OPAQUE(marks);
	}
	return marks;
}

REX__INLINE __u64 rex__sweep_as(const struct rex__prober *p, const __u8 *text, __u64 end, __u64 length,
				const int hashed, const __u64 stride)
{
	const __u8 *word = text + end - REX__GRAM_SIZE, *last = text + length - REX__GRAM_SIZE;

	REX__ROLLED
	for (__u64 block = 0; block < REX__BLOCKS(stride); block++) {
		if (rex__block(p, word, hashed, stride))
			break;
		word += REX__PROBES(stride) * stride;
		REX__OPAQUE(word);
		if (word > last)
			break;
	}
	return word + REX__GRAM_SIZE - text;
}

/* Probes from s->probe on, and returns where the first block that may have a mark starts. It reads past the text. */
REX__GLOBAL __u64 rex__sweep(const struct rex__scan *s, const struct rex__chunk *db)
{
	if (!s || !db)
		return 0;
	const struct rex__filter *f = rex__filter_of(s, db);
	const struct rex__prober p = rex__prober_of(db, f);
	__u64 end = REX__AT_MOST(s->probe, REX_MAX_LENGTH + 1), length = rex__masked(s->length, 0x7fff);

	return REX__BY_SHAPE(f, rex__sweep_as, &p, s->text, end, length);
}

REX__INLINE __u64 rex__find_mark(const struct rex__prober *p, const __u8 *text, __u64 end, __u64 stride, const int hashed)
{
	REX__UNROLLED
	for (__u64 i = 1; i < REX__PROBES(1); i++) {
		if (rex__probe(p, text + end - REX__GRAM_SIZE, hashed))
			break;
		end += stride;
		REX__OPAQUE(end);
	}
	return end;
}

/* Repeats a block's probes one by one, and returns the end of a gram before which none has a mark. */
REX__GLOBAL __u64 rex__first_mark(const struct rex__scan *s, const struct rex__chunk *db, __u64 end)
{
	if (!s || !db)
		return end;
	end = REX__AT_MOST(end, REX_MAX_LENGTH);
	const struct rex__filter *f = rex__filter_of(s, db);
	const struct rex__prober p = rex__prober_of(db, f);
	__u64 stride = rex__masked(f->stride, 31);

	return p.multiplier ? rex__find_mark(&p, s->text, end, stride, 1) : rex__find_mark(&p, s->text, end, stride, 0);
}

/* The last block goes first, moved back to end with the text. Probes still come once in every stride or sooner. */
REX__INLINE __u64 rex__skim_as(const struct rex__prober *p, const __u8 *data, const __u8 *data_end, __u64 first,
			       __u64 end, const int hashed, const __u64 stride)
{
	const __u64 extent = (REX__PROBES(stride) - 1) * stride + REX__GRAM_SIZE;
	__u64 tail = end - extent;

	if (tail > 0x7fff)
		return first;
	const __u8 *word = data + first, *last = data + rex__masked(tail, 0x7fff);

	REX__OPAQUE(last);
	if (last + extent > data_end || rex__block(p, last, hashed, stride))
		return first;
	REX__OPAQUE(word);
	if (word >= last)
		return REX__CLEAN;
	REX__ROLLED
	for (__u64 block = 0; block < REX__BLOCKS(stride); block++) {
		if (word + extent > data_end || rex__block(p, word, hashed, stride))
			break;
		word += REX__PROBES(stride) * stride;
		REX__OPAQUE(word);
		if (word >= last)
			return REX__CLEAN;
	}
	return word - data;
}

/*
 * Probes in the packet itself, which spares a clean one the copy. All offsets are the packet's: the first probe's
 * word, the text's end, and in the result the word from which a sweep must go on.
 */
REX__GLOBAL __u64 rex__skim(struct xdp_md *xdp, const struct rex__chunk *db, __u64 filter, __u64 first, __u64 end)
{
	if (!db || first > 0x7fff)
		return first;
	first = rex__masked(first, 0x7fff);
	const struct rex__filter *f = &db->database.filters[rex__masked(filter, REX__MAX_FILTERS - 1)];
	const struct rex__prober p = rex__prober_of(db, f);
	const __u8 *data = (void *)(long)xdp->data, *data_end = (void *)(long)xdp->data_end;

	return REX__BY_SHAPE(f, rex__skim_as, &p, data, data_end, first, end);
}

/* Handles the next hit, or moves on to the next filter. */
static long rex__each_hit(__u64 turn REX__UNUSED, struct rex__loop *loop)
{
	struct rex__scan *s = loop->s;
	__u64 end = rex__sweep(s, loop->db);

	if (end <= s->length && (end = rex__first_mark(s, loop->db, end)) <= s->length) {
		s->probe = end + rex__filter_of(s, loop->db)->stride;
		return rex__stops(rex__bucket(s, loop->db, end));
	}
	if (++s->filter >= loop->db->database.filter_count)
		return 1;
	s->probe = rex__filter_of(s, loop->db)->span;
	return 0;
}
