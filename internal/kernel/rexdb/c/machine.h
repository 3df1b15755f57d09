/* Machines, which settle the patterns that are owed. Their inner loops have no branches for the verifier to follow. */

#define REX__JUMP_BATCH 256
#define REX__WORD_BATCH 64

REX__INLINE __u64 rex__count_bits(__u64 x)
{
	x -= x >> 1 & 0x5555555555555555;
	x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
	REX__OPAQUE(x); /* or clang makes it an operation that eBPF lacks */
	return ((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

REX__INLINE __u64 rex__lowest_bit(__u64 x)
{
	return rex__count_bits(~x & (x - 1));
}

REX__INLINE __u64 rex__highest_bit(__u64 x)
{
	REX__UNROLLED
	for (int shift = 1; shift < 64; shift *= 2)
		x |= x >> shift;
	return rex__count_bits(x) - 1;
}

/* Returns the positions that a jump enters. */
REX__INLINE __u64 rex__take(const struct rex__jump *jump, __u64 active, __u64 context)
{
	__u64 sources = active & jump->from, negated = -sources;

	REX__OPAQUE(negated);
	__u64 taken = (sources | negated) >> 63 & (__u64)jump->when >> context;
	REX__OPAQUE(taken);
	return jump->to & -taken;
}

REX__INLINE __u64 rex__kind_at(const struct rex__scan *s, const struct rex__chunk *db, __u64 at)
{
	if (at >= s->length)
		return REX__OUTSIDE;
	__u64 kind = db->database.kinds[s->text[REX__AT_MOST(at, REX_MAX_LENGTH)]];
	return kind == REX__NEWLINE && at + 1 == s->length ? REX__LAST_NEWLINE : kind;
}

REX__GLOBAL __u64 rex__context_at(struct rex__scan *s, const struct rex__chunk *db, __u64 at, __u64 direction)
{
	return s && db ? rex__kind_at(s, db, at - direction) * REX__KINDS + rex__kind_at(s, db, at) : 0;
}

REX__GLOBAL long rex__jumps(struct rex__ledger *l, const struct rex__jump (*jumps)[REX__JUMP_BATCH], __u64 count,
			    __u64 context)
{
	if (!l || !jumps)
		return REX__STOP;
	const struct rex__jump *jump = *jumps;

	REX__ROLLED
	for (__u64 i = 0; i < REX__JUMP_BATCH; i++, jump++) {
		__u64 active = l->active[rex__masked(jump->from_word, REX__MAX_WORDS - 1)];

		l->entered[rex__masked(jump->to_word, REX__MAX_WORDS - 1)] |= rex__take(jump, active, context);
		REX__OPAQUE(count);
		if (i + 1 >= count)
			break;
	}
	return REX__GO_ON;
}

/* Moves a batch of words on by one byte. */
REX__GLOBAL long rex__shift(struct rex__ledger *l, const struct rex__edges (*edges)[REX__WORD_BATCH],
			    const __u64 (*reads)[REX__WORD_BATCH], __u64 first, __u64 count)
{
	if (!l || !edges || !reads)
		return REX__STOP;
	first = rex__masked(first, REX__MAX_WORDS - REX__WORD_BATCH);
	__u64 *active = &l->active[first], *entered = &l->entered[first];

	REX__ROLLED
	for (__u64 i = 0; i < REX__WORD_BATCH; i++) {
		__u64 word = active[i];

		l->alive |= active[i] =
			(((word << 1 | l->carry) & (*edges)[i].shifts) | (word & (*edges)[i].loops) | entered[i]) & (*reads)[i];
		entered[i] = 0;
		l->carry = word >> 63;
		REX__OPAQUE(count);
		if (i + 1 >= count)
			break;
	}
	return REX__GO_ON;
}

/* Begins a step of any machine, with its jumps. */
REX__GLOBAL long rex__enter(struct rex__scan *s, const struct rex__chunk *db, struct rex__ledger *l)
{
	const struct rex__machine *m = s && db && l ? rex__record(s, db, l->machine) : 0;
	if (!m)
		return REX__STOP;
	__u64 context = rex__context_at(s, db, l->at, l->direction);

	REX__ROLLED
	for (__u64 done = 0; done < REX__MAX_JUMPS && done < m->jump_count; done += REX__JUMP_BATCH)
		rex__jumps(l, rex__record(s, db, m->jumps + done * sizeof(struct rex__jump)), m->jump_count - done, context);
	return REX__GO_ON;
}

/* Ends a step of any machine, and returns 1 if it accepts. Like rex__dash, it moves at, to stop if all is over. */
REX__GLOBAL __u64 rex__step(struct rex__scan *s, const struct rex__chunk *db, struct rex__ledger *l)
{
	const struct rex__machine *m = s && db && l ? rex__record(s, db, l->machine) : 0;
	if (!m)
		return 0;
	__u64 class = (__u64)l->at < s->length ? m->classes[s->text[REX__AT_MOST(l->at, REX_MAX_LENGTH)]] : 0;
	const __u64 *reads = rex__record(s, db, m->reads + class * m->words * sizeof(*reads));

	if (!reads)
		return 0;
	l->carry = l->alive = 0;
	REX__ROLLED
	for (__u64 done = 0; done < REX__MAX_WORDS && done < m->words; done += REX__WORD_BATCH)
		rex__shift(l, (const void *)&m->edges[done], (const void *)&reads[done], done, m->words - done);
	l->at = l->alive ? l->at + l->direction : l->stop;
	return l->active[rex__masked(m->accept / 64, REX__MAX_WORDS - 1)] >> m->accept % 64 & 1;
}

REX__INLINE __u64 rex__dash_with(const struct rex__chunk *db, struct rex__ledger *l, const struct rex__machine *m,
				 const __u8 *text, __u64 steps, const int jump_count)
{
	const struct rex__jump *jumps = (const void *)&m->edges[1];
	const __u64 *reads = (const void *)&jumps[REX__NARROW_JUMPS];
	__u64 active = l->active[0], accepted = 0;
	__u64 before = l->at ? db->database.kinds[text[-1]] : REX__OUTSIDE;

	l->at += steps;
	REX__ROLLED
	for (__u64 i = 0; i < 64; i++) {
		__u64 byte = text[i], kind = db->database.kinds[byte];
		__u64 entered = (active << 1 & m->edges[0].shifts) | (active & m->edges[0].loops);

		REX__UNROLLED
		for (int j = 0; j < jump_count; j++)
			entered |= rex__take(&jumps[j], active, before * REX__KINDS + kind);
		active = entered & reads[m->classes[byte]];
		if (!active) {
			l->at = l->stop;
			break;
		}
		accepted |= (active >> m->accept & 1) << i;
		before = kind;
		REX__OPAQUE(steps);
		if (i + 1 >= steps)
			break;
	}
	l->active[0] = active;
	return accepted;
}

/* Takes 1 to 64 steps of a narrow machine, short of the last byte, and returns a bit for each that accepts. */
REX__GLOBAL __u64 rex__dash(struct rex__scan *s, const struct rex__chunk *db, struct rex__ledger *l, __u64 steps)
{
	const struct rex__machine *m = s && db && l ? rex__record(s, db, l->machine) : 0;
	if (!m)
		return 0;
	const __u8 *text = s->text + REX__AT_MOST(l->at, REX_MAX_LENGTH);

	if (m->jump_count == 0)
		return rex__dash_with(db, l, m, text, steps, 0);
	if (m->jump_count <= REX__NARROW_JUMPS / 2)
		return rex__dash_with(db, l, m, text, steps, REX__NARROW_JUMPS / 2);
	return rex__dash_with(db, l, m, text, steps, REX__NARROW_JUMPS);
}

REX__INLINE int rex__wants_first(const struct rex__scan *s, const struct rex__ledger *l)
{
	return s->request.flags & REX_SINGLE_SHOT || l->pattern.flags & REX__ONCE;
}

/* Counts ends: bit n stands for offset at + n, and all lie in one word of the ledger's. */
REX__GLOBAL long rex__tally(struct rex__scan *s, struct rex__ledger *l, __u64 at, __u64 ends)
{
	if (!s || !l || l->pattern.min_end >= at + 64)
		return REX__GO_ON;
	if (l->pattern.min_end > at)
		ends &= ~0ULL << (l->pattern.min_end - at);
	if (!ends)
		return REX__GO_ON;
	if (rex__wants_first(s, l)) {
		l->to = at + rex__lowest_bit(ends);
		l->group.count = 1;
		return REX__STOP;
	}
	l->to = at + rex__highest_bit(ends);
	if (l->pattern.flags & REX__SHARED) {
		__u64 *known = &l->ends[rex__masked(at / 64, REX__PATTERN_WORDS - 1)];

		ends = ends << at % 64 & ~*known;
		*known |= ends;
	}
	l->group.count += rex__count_bits(ends);
	return REX__GO_ON;
}

static long rex__advance(__u64 turn REX__UNUSED, struct rex__loop *loop)
{
	struct rex__ledger *l = loop->l;
	__s64 at = l->at, steps = (__s64)loop->s->length - 1 - at;
	__u64 accepted;

	if (steps > l->stop - at)
		steps = l->stop - at;
	if (l->narrow && steps > 0) {
		accepted = rex__dash(loop->s, loop->db, l, steps < 64 ? steps : 64);
	} else {
		rex__enter(loop->s, loop->db, l);
		accepted = rex__step(loop->s, loop->db, l);
	}
	if (accepted && l->direction < 0)
		l->from = at + 1;
	else if (accepted && rex__tally(loop->s, l, at, accepted) != REX__GO_ON)
		return 1;
	return l->at == l->stop || loop->s->stale;
}

/* Readies the pattern's forward machine for the whole text, or its backward one for the match that was found. */
REX__GLOBAL long rex__start(struct rex__scan *s, const struct rex__chunk *db, struct rex__ledger *l, __s64 direction)
{
	if (!s || !db || !l)
		return REX__STOP;
	l->direction = direction;
	if (direction > 0) {
		l->machine = l->pattern.forward;
		l->at = 0;
		l->stop = (s->length < l->pattern.max_end ? s->length : l->pattern.max_end) + 1;
	} else {
		l->machine = l->pattern.backward;
		l->at = l->to - 1;
		l->stop = -2;
	}
	const struct rex__machine *m = rex__record(s, db, l->machine);
	if (!m)
		return REX__STOP;
	l->narrow = l->direction > 0 && m->narrow;
	rex__fill((void *)l->active, m->words, 0);
	if (m->words > REX__PATTERN_WORDS)
		rex__fill((void *)&l->active[REX__PATTERN_WORDS], REX__PATTERN_WORDS, 0);
	l->active[0] = 1;
	return REX__GO_ON;
}

/* Adds the matches of an id to the scan's. */
REX__INLINE long rex__close_group(struct rex__scan *s, struct rex__ledger *l)
{
	struct rex__matches *all = &s->request.found;
	__u32 count = all->count + l->group.count;

	if (!l->group.count)
		return REX__GO_ON;
	if (!all->count || l->group.to >= all->to)
		*all = l->group;
	all->count = count;
	l->group.count = 0;
	return s->request.flags & REX_SINGLE_SHOT ? REX__STOP : REX__GO_ON;
}

/* Takes up the next pattern that is owed, or passes a word in which none is. */
REX__GLOBAL long rex__next_debt(struct rex__scan *s, const struct rex__chunk *db, struct rex__ledger *l)
{
	if (!s || !db || !l || s->stale)
		return REX__STOP;
	__u64 *owed = &l->owed[rex__masked(l->cursor, REX__PATTERN_WORDS - 1)];
	if (!*owed)
		return ++l->cursor * 64 < db->database.pattern_count ? REX__SKIP : REX__STOP;
	__u64 index = l->cursor * 64 + rex__lowest_bit(*owed);
	if (index >= db->database.pattern_count)
		return REX__STOP;
	*owed &= *owed - 1;
	const struct rex__pattern *p = rex__record(s, db, db->database.patterns + index * sizeof(*p));
	if (!p || (p->id != l->group.id && rex__close_group(s, l) != REX__GO_ON))
		return REX__STOP;
	if (s->length < p->min_length)
		return REX__SKIP;
	l->pattern = *p;
	l->group.id = p->id;
	l->opens_group = !l->group.count;
	l->from = 0;
	l->to = -1;
	if (l->opens_group && p->flags & REX__SHARED)
		rex__fill(&l->ends, s->length / 64 + 1, 0);
	return REX__GO_ON;
}

/* Keeps the pattern's match if it is the one to report for its id. */
REX__GLOBAL long rex__keep(const struct rex__scan *s, struct rex__ledger *l)
{
	if (!s || !l)
		return REX__STOP;
	if (l->opens_group || (l->to == l->group.to ? l->from < l->group.from : (l->to < l->group.to) == rex__wants_first(s, l))) {
		l->group.from = l->from;
		l->group.to = l->to;
	}
	/* With these flags, another pattern of the id may yet have the true event. */
	return s->request.flags & REX_SINGLE_SHOT && !(l->pattern.flags & (REX__ONCE | REX__LEFTMOST)) ? REX__STOP : REX__GO_ON;
}

/* Counts the ends that the pattern's program finds. */
REX__GLOBAL long rex__settle_by_program(struct rex__scan *s, const struct rex__chunk *db, struct rex__ledger *l)
{
	struct rex__sheet *sheet = s && l ? rex__open_sheet(s, l) : 0;

	if (!sheet || rex__run_program(s, db, sheet, l->pattern.program) != REX__FOUND)
		return REX__GO_ON;
	REX__ROLLED
	for (__u64 word = 0; word < REX__ROW_WORDS && 64 * word <= s->length; word++)
		if (sheet->rows[REX__RESULT][word] && rex__tally(s, l, 64 * word, sheet->rows[REX__RESULT][word]) != REX__GO_ON)
			break;
	return REX__GO_ON;
}

REX__INLINE int rex__has_program(const struct rex__scan *s, const struct rex__ledger *l)
{
	return l->pattern.program && s->length < 64 * REX__ROW_WORDS;
}

static long rex__each_debt(__u64 turn REX__UNUSED, struct rex__loop *loop)
{
	long next = rex__next_debt(loop->s, loop->db, loop->l);

	if (next != REX__GO_ON)
		return rex__stops(next == REX__STOP);
	if (rex__has_program(loop->s, loop->l))
		rex__settle_by_program(loop->s, loop->db, loop->l);
	else if (rex__start(loop->s, loop->db, loop->l, 1) == REX__GO_ON)
		bpf_loop(REX_MAX_LENGTH + 1, rex__advance, loop, 0);
	if (loop->l->to < 0)
		return 0;
	if (loop->l->pattern.backward && rex__start(loop->s, loop->db, loop->l, -1) == REX__GO_ON)
		bpf_loop(REX_MAX_LENGTH + 1, rex__advance, loop, 0);
	return rex__stops(rex__keep(loop->s, loop->l));
}

REX__INLINE void rex__settle(struct rex__loop *loop)
{
	struct rex__ledger *l = loop->l = rex__lookup(&rex__ledgers, 0);

	if (!l)
		return;
	if (loop->s->owing == REX__OWING_ALL)
		rex__fill(&l->owed, (loop->db->database.pattern_count + 63) / 64, ~0ULL);
	l->cursor = 0;
	l->has_rows = 0;
	l->group.count = 0;
	bpf_loop(REX__MAX_PATTERNS + REX__PATTERN_WORDS, rex__each_debt, loop, 0);
	rex__close_group(loop->s, l);
	if (loop->s->stale) { /* a step may have been cut short */
		rex__fill((void *)l->entered, REX__PATTERN_WORDS, 0);
		rex__fill((void *)&l->entered[REX__PATTERN_WORDS], REX__PATTERN_WORDS, 0);
	}
}
