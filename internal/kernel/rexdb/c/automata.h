/* Deterministic automata: searches, and the confirming of a filter's hits. */

/*
 * The sender chooses the text, so a scan counts what confirming costs, in bytes read. Once it has spent the price of
 * a trigger that hits, it owes the pattern, and takes the price off its account.
 */
#define REX__CONFIRM_FEE 16
#define REX__ALLOWANCE 24   /* the price of turning a text into rows */
#define REX__GRACE 192      /* what a first debt costs, whatever the text's length */

REX__INLINE __u64 rex__op_cost(__u64 length)
{
	return length < 64 * REX__ROW_WORDS ? (length + 512) / 128 : length / 16;
}

REX__INLINE __u64 rex__transition(const struct rex__automaton *a, __u64 state, __u64 byte)
{
	const __u8 *column = a->rows + 2 + 2 * (__u64)a->columns[byte];

	REX__OPAQUE(column); /* leaves one addition between a state and the next */
	return *(const __u16 *)(column + state);
}

/* A walk is a cell, and above it how many bytes were read to get there. */
#define REX__CELL(walk) ((walk) & 0xffff)
#define REX__READ(walk) ((walk) >> 16)

/* Reads up to reach bytes. In place of a state at the text's edge, it returns the outcome. */
REX__INLINE __u64 rex__walk(struct rex__scan *s, const struct rex__chunk *db, __u64 automaton, __u64 at, __u64 start,
			    const long direction)
{
	if (!s || !db)
		return REX__UNDECIDED;
	const struct rex__automaton *a = rex__record(s, db, automaton);
	if (!a)
		return REX__UNDECIDED;
	const __u8 *text = s->text + REX__AT_MOST(at, REX_MAX_LENGTH);
	__u64 left = direction > 0 ? s->length - at : at + 1;
	__u64 reach = REX__READ(start), state = REX__CELL(start), read;

	if (reach > left)
		reach = left;
	REX__ROLLED
	for (read = 0; read < REX__REACH; read++) {
		__u64 limit = reach;

		REX__OPAQUE(limit);
		if (read >= limit)
			break;
		state = rex__transition(a, state, *text);
		if (state & 1)
			return state | (read + 1) << 16;
		text += direction;
	}
	if (read == left)
		state = *(const __u16 *)(a->rows + state);
	return state | read << 16;
}

/* These take in start a state, and above it how far to read. */
REX__GLOBAL __u64 rex__forward(struct rex__scan *s, const struct rex__chunk *db, __u64 automaton, __u64 at, __u64 start)
{
	return rex__walk(s, db, automaton, at, start, 1);
}

REX__GLOBAL __u64 rex__backward(struct rex__scan *s, const struct rex__chunk *db, __u64 automaton, __u64 at, __u64 start)
{
	return rex__walk(s, db, automaton, at, start, -1);
}

REX__INLINE __u64 rex__id_offset(const struct rex__automaton *a, __u64 outcome)
{
	return a->ids + 2 * (outcome - REX__ENDED);
}

/* Ends a single shot with a match that an automaton has pinned down. */
REX__GLOBAL long rex__report(struct rex__scan *s, const struct rex__chunk *db, __u64 automaton, __u64 outcome, __u64 to)
{
	if (!s || !db)
		return REX__STOP;
	const struct rex__automaton *a = rex__record(s, db, automaton);
	const __u32 *id = a ? rex__record(s, db, rex__id_offset(a, outcome)) : 0;
	if (id)
		s->request.found = (struct rex__matches){ .count = 1, .id = *id, .to = to };
	return REX__STOP;
}

REX__INLINE int rex__reportable(const struct rex__request *request, __u64 outcome)
{
	return outcome >= REX__ENDED && request->flags & REX_SINGLE_SHOT;
}

REX__GLOBAL long rex__owe_words(struct rex__scan *s, const struct rex__chunk *db, __u64 words, __u64 count)
{
	if (!s || !db)
		return REX__STOP;
	struct rex__ledger *l = rex__open_ledger(s, db);
	const struct rex__word *word = rex__record(s, db, words);
	if (!l || !word)
		return REX__STOP;
	REX__ROLLED
	for (__u64 i = 0; i < REX__PATTERN_WORDS; i++) {
		l->owed[rex__masked(word[i].index, REX__PATTERN_WORDS - 1)] |= word[i].bits;
		REX__OPAQUE(count);
		if (i + 1 >= count)
			break;
	}
	return REX__GO_ON;
}

REX__GLOBAL long rex__search(struct rex__scan *s, const struct rex__chunk *db, __u64 index)
{
	if (!s || !db)
		return REX__STOP;
	const struct rex__search *search = rex__record(s, db, db->database.searches + index * sizeof(*search));
	if (!search)
		return REX__STOP;
	__u64 walk = rex__forward(s, db, search->automaton, 0, (__u64)search->lead << 16);
	__u64 cell = REX__CELL(walk), at = REX__READ(walk);

	if (!(cell & 1) && search->price && s->length - at > (REX__ALLOWANCE + search->price) * s->op_cost)
		return rex__owe_words(s, db, search->words, search->word_count);
	REX__ROLLED
	for (__u64 turn = 0; turn <= REX_MAX_LENGTH / REX__REACH && !(cell & 1); turn++) {
		walk = rex__forward(s, db, search->automaton, at, cell | REX__REACH << 16);
		cell = REX__CELL(walk);
		at += REX__READ(walk);
	}
	if (cell == REX__DEAD)
		return REX__GO_ON;
	if (rex__reportable(&s->request, cell))
		return rex__report(s, db, search->automaton, cell, at);
	return rex__owe_words(s, db, search->words, search->word_count);
}

static long rex__each_search(__u64 index, struct rex__loop *loop)
{
	return rex__stops(rex__search(loop->s, loop->db, (__u32)index));
}

/* Charges for a walk, and returns its outcome. */
REX__INLINE __u64 rex__charge(struct rex__scan *s, __u64 walk)
{
	s->spent += REX__READ(walk);
	return walk & 1 ? REX__CELL(walk) : REX__UNDECIDED;
}

REX__GLOBAL long rex__owe(struct rex__scan *s, const struct rex__chunk *db, __u64 pattern)
{
	struct rex__ledger *l = s && db ? rex__open_ledger(s, db) : 0;

	if (!l)
		return REX__STOP;
	l->owed[rex__masked(pattern / 64, REX__PATTERN_WORDS - 1)] |= 1ULL << pattern % 64;
	return REX__GO_ON;
}

REX__INLINE int rex__is_owed(const struct rex__scan *s, __u64 pattern)
{
	const struct rex__ledger *l = s->owing == REX__OWING_NONE ? 0 : rex__lookup(&rex__ledgers, 0);

	return l && l->owed[rex__masked(pattern / 64, REX__PATTERN_WORDS - 1)] >> pattern % 64 & 1;
}

REX__INLINE __u64 rex__look_behind(struct rex__scan *s, const struct rex__chunk *db, const struct rex__trigger *t,
				   const struct rex__reach *reach, __u64 at)
{
	return rex__charge(s, rex__backward(s, db, t->backward, at, (__u64)reach->backward << 16));
}

/* Confirms a hit whose factor starts at the given offset. */
REX__GLOBAL long rex__confirm(struct rex__scan *s, const struct rex__chunk *db, __u64 trigger, __u64 at)
{
	if (!s || !db)
		return REX__STOP;
	const struct rex__trigger *t = rex__record(s, db, trigger);
	if (!t)
		return REX__STOP;
	if ((s->spent += REX__CONFIRM_FEE) > db->database.patience * s->op_cost) {
		s->owing = REX__OWING_ALL;
		return REX__STOP;
	}
	if (rex__is_owed(s, t->pattern))
		return REX__GO_ON;
	if (s->spent > s->repaid + (REX__ALLOWANCE + t->price) * s->op_cost) {
		s->repaid += t->price * s->op_cost;
		return rex__owe(s, db, t->pattern);
	}
	const struct rex__reach *reach = s->owing != REX__OWING_NONE && s->length > REX__REACH ? &t->late_reach : &t->reach;
	__u64 behind = REX__MATCHED, first = t->backward_first;

	if (first && (behind = rex__look_behind(s, db, t, reach, at)) == REX__DEAD)
		return REX__GO_ON;
	__u64 walk = rex__forward(s, db, t->forward, at, (__u64)reach->forward << 16), ahead = rex__charge(s, walk);
	if (ahead == REX__DEAD)
		return REX__GO_ON;
	if (!first && t->backward && (behind = rex__look_behind(s, db, t, reach, at)) == REX__DEAD)
		return REX__GO_ON;
	if (behind == REX__MATCHED && rex__reportable(&s->request, ahead))
		return rex__report(s, db, t->forward, ahead, at + REX__READ(walk));
	return rex__owe(s, db, t->pattern);
}
