/* Filters, which find the few places at which a pattern may match. */

#define REX__GRAM_SIZE 4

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
	__u64 mark = hashed ? *(const __u32 *)word : *(const __u16 *)(word + 2);

	/* In assembly, since clang would add a third as much again in copies and zero extensions. */
	if (hashed)
		asm volatile("%0 &= %1\n\t%0 *= %2\n\t%0 >>= 46\n\t%0 &= %3"
			     : "+&r"(mark)
			     : "r"(p->gram_mask), "r"(p->multiplier), "r"(p->mark_mask));
	asm volatile("%0 += %1" : "+r"(mark) : "r"(p->marks));
	return *(const __u8 *)mark;
}

/* Returns the union of the marks of some probes in a row. */
REX__INLINE __u64 rex__block(const struct rex__prober *p, const __u8 *word, const int hashed, __u64 stride, const __u64 probes)
{
	__u64 marks = 0;

	REX__UNROLLED
	for (__u64 i = 0; i < probes; i++) {
		marks |= rex__probe(p, word, hashed);
		REX__OPAQUE(marks);
		word += stride;
		if (!__builtin_constant_p(stride))
			REX__OPAQUE(word);
	}
	return marks;
}

#define REX__SWEPT_PROBES 8
#define REX__SWEPT_BLOCKS 48

REX__INLINE __u64 rex__sweep_as(const struct rex__scan *s, const struct rex__prober *p, __u64 stride, const int hashed)
{
	const __u8 *words = s->text - REX__GRAM_SIZE; /* by where they end */
	__u64 end = REX__AT_MOST(s->probe, REX_MAX_LENGTH + 1);

	REX__ROLLED
	for (__u64 block = 0; block < REX__SWEPT_BLOCKS; block++) {
		if (rex__block(p, words + end, hashed, stride, REX__SWEPT_PROBES))
			break;
		end += REX__SWEPT_PROBES * stride;
		REX__OPAQUE(end);
		if (end > s->length)
			return end;
		end = REX__AT_MOST(end, REX_MAX_LENGTH);
	}
	REX__UNROLLED
	for (__u64 i = 1; i < REX__SWEPT_PROBES; i++) {
		if (rex__probe(p, words + end, hashed))
			break;
		end += stride;
		REX__OPAQUE(end);
	}
	return end;
}

/* Probes from s->probe on, and returns the end of a gram before which none has a mark. It reads past the text. */
REX__GLOBAL __u64 rex__sweep(const struct rex__scan *s, const struct rex__chunk *db)
{
	if (!s || !db)
		return 0;
	const struct rex__filter *f = rex__filter_of(s, db);
	const struct rex__prober p = rex__prober_of(db, f);
	__u64 stride = rex__masked(f->stride, 31);

	return p.multiplier != REX__PAIRS ? rex__sweep_as(s, &p, stride, 1) : rex__sweep_as(s, &p, stride, 0);
}

/* Handles the next hit, or moves on to the next filter. */
static long rex__each_hit(__u64 turn REX__UNUSED, struct rex__loop *loop)
{
	struct rex__scan *s = loop->s;
	__u64 end = rex__sweep(s, loop->db);

	if (end <= s->length) {
		s->probe = end + rex__filter_of(s, loop->db)->stride;
		return rex__stops(rex__bucket(s, loop->db, end));
	}
	if (++s->filter >= loop->db->database.filter_count)
		return 1;
	s->probe = rex__filter_of(s, loop->db)->span;
	return 0;
}
