/* Filters in the packet itself, which spare a clean one the copy. All offsets here are the packet's. */

/* A skim returns where the gram of the next probe ends, or one of these. */
#define REX__CLEAN (1 << 30)
#define REX__SUSPECT (1 << 29) /* plus the probe from which a sweep of the copy must go on */

/* A block of probes shares one branch. One call skims enough blocks for an ordinary frame. */
#define REX__PROBES(stride) ((stride) <= 2 ? 16 : 8)
#define REX__BLOCKS(stride) (1536 / (REX__PROBES(stride) * (stride)))

/* Calls f with the filter's shape as constants, so that each gets code of its own. */
#define REX__BY_STRIDE(s, f, ...)                                                                    \
	((s) <= 4 ? ((s) <= 2 ? ((s) == 1 ? f(__VA_ARGS__, 1) : f(__VA_ARGS__, 2)) :                 \
				((s) == 3 ? f(__VA_ARGS__, 3) : f(__VA_ARGS__, 4))) :                \
	 (s) <= 6 ? ((s) == 5 ? f(__VA_ARGS__, 5) : f(__VA_ARGS__, 6)) :                             \
		    ((s) == 8 ? f(__VA_ARGS__, 8) : (s) == 12 ? f(__VA_ARGS__, 12) : f(__VA_ARGS__, 16)))
#define REX__BY_SHAPE(filter, f, ...)                                                                \
	((filter)->mark_multiplier != REX__PAIRS ? REX__BY_STRIDE((filter)->stride, f, __VA_ARGS__, 1) : \
						   REX__BY_STRIDE((filter)->stride, f, __VA_ARGS__, 0))

/* The most entries that are checked in the packet. */
#define REX__SCREENED 4

/*
 * Takes and returns the offsets of words: those of the first probe, and of the first block that may have a mark.
 * The last block is moved back to end with the text, which misses nothing.
 */
REX__INLINE __u64 rex__skim_as(const struct rex__prober *p, const __u8 *data, const __u8 *data_end, __u64 first,
			       __u64 end, const int hashed, const __u64 stride)
{
	const __u64 extent = (REX__PROBES(stride) - 1) * stride + REX__GRAM_SIZE;
	__u64 tail = end - extent;

	if (tail > 0x7fff)
		return first;
	const __u8 *word = data + first, *last = data + rex__masked(tail, 0x7fff);

	REX__OPAQUE(last);
	if (last + extent > data_end)
		return first;
	REX__OPAQUE(word);
	REX__ROLLED
	for (__u64 block = 0; word < last; block++) {
		if (block == REX__BLOCKS(stride) || word + extent > data_end || rex__block(p, word, hashed, stride, REX__PROBES(stride)))
			return word - data;
		word += REX__PROBES(stride) * stride;
		REX__OPAQUE(word);
	}
	return rex__block(p, last, hashed, stride, REX__PROBES(stride)) ? word - data : REX__CLEAN;
}

/* Reports whether an entry may pass its check, for the gram that ends at an offset in the packet. */
REX__INLINE int rex__may_pass(const __u8 *data, const __u8 *data_end, const struct rex__chunk *db,
			      const struct rex__filter *f, __u64 gram, __u64 end)
{
	__u64 at = f->buckets + sizeof(__u32) * (__u64)((__u32)(gram * f->bucket_multiplier) >> f->bucket_shift);
	const __u32 *bucket = rex__within(db, at);
	const struct rex__entry *e = rex__within(db, bucket[0]);
	__u64 size = bucket[1] - bucket[0];

	if ((at | bucket[0]) >= REX__CHUNK_STEP)
		return 1;
	REX__UNROLLED
	for (__u64 i = 0; i < REX__SCREENED; i++, e++) {
		REX__OPAQUE(size);
		if (size == i * sizeof(*e))
			return 0;
		const __u8 *checked = data + rex__masked(end - e->check_back, 0x7fff);

		REX__OPAQUE(checked);
		if (end - e->check_back > 0x7fff || checked + sizeof(e->value) > data_end)
			return 1;
		if ((*(const __u64 *)checked & e->mask) == e->value && e->gram == gram)
			return 1;
	}
	return size > REX__SCREENED * sizeof(*e);
}

/* Repeats the probes of a block one by one, and checks the entries of those that have a mark. */
REX__INLINE __u64 rex__screen(const volatile struct xdp_md *xdp, const struct rex__chunk *db, const struct rex__filter *f,
			      __u64 probe, __u64 end)
{
	const struct rex__prober p = rex__prober_of(db, f);
	const __u8 *data = (void *)(long)xdp->data, *data_end = (void *)(long)xdp->data_end;

	REX__ROLLED
	for (__u64 i = 0; i < REX__PROBES(1); i++, probe += f->stride) {
		REX__OPAQUE(probe);
		if (probe > end)
			return REX__CLEAN;
		const __u8 *word = data + rex__masked(probe - REX__GRAM_SIZE, 0x7fff);

		REX__OPAQUE(word);
		if (word + REX__GRAM_SIZE > data_end)
			return probe | REX__SUSPECT;
		if (__builtin_expect(rex__probe(&p, word, 1), 0) &&
		    rex__may_pass(data, data_end, db, f, *(const __u32 *)word & p.gram_mask, probe))
			return probe | REX__SUSPECT;
	}
	return probe > end ? REX__CLEAN : probe;
}

/* Takes the ends of the first probe's gram and of the text. */
REX__GLOBAL __u64 rex__skim(struct xdp_md *xdp, const struct rex__chunk *db, __u64 filter, __u64 probe, __u64 end)
{
	const __u8 *data = (void *)(long)xdp->data, *data_end = (void *)(long)xdp->data_end;

	if (!db || probe - REX__GRAM_SIZE > 0x7fff || end > 0x7fff || end > (__u64)(data_end - data))
		return probe | REX__SUSPECT;
	const struct rex__filter *f = &db->database.filters[rex__masked(filter, REX__MAX_FILTERS - 1)];
	const struct rex__prober p = rex__prober_of(db, f);
	__u64 word = REX__BY_SHAPE(f, rex__skim_as, &p, data, data_end, rex__masked(probe - REX__GRAM_SIZE, 0x7fff), end);

	if (word == REX__CLEAN)
		return word;
	REX__OPAQUE(f);
	return rex__screen(xdp, db, f, word + REX__GRAM_SIZE, end);
}

REX__INLINE __u64 rex__first_probe(const struct rex__chunk *db, __u64 filter, __u64 offset)
{
	return offset + db->database.filters[rex__masked(filter, REX__MAX_FILTERS - 1)].span;
}
