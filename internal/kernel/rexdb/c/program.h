/*
 * Programs, which settle a pattern 64 offsets at a step. The text is turned into rows once, for all patterns, and
 * no content can slow an op.
 */

struct rex__sheet {
	__u64 rows[REX__ROWS][REX__ROW_WORDS];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct rex__sheet);
} rex__sheets SEC(".maps");

/* Trades the bits of mask in four of the words for those of mask << shift in the others. */
REX__INLINE void rex__swap(__u64 *words, const int apart, const int shift, const __u64 mask)
{
	REX__UNROLLED
	for (int i = 0; i < 8; i++) {
		if (i & apart) {
			__u64 differ = (words[i - apart] >> shift ^ words[i]) & mask;

			words[i] ^= differ;
			words[i - apart] ^= differ << shift;
		}
	}
}

/* Takes four planes in the first of 16 rows, and leaves in each row where they have its value. */
REX__INLINE void rex__spell(volatile __u64 *rows, __u64 within)
{
	const __u64 p0 = rows[0], p1 = rows[REX__ROW_WORDS], p2 = rows[2 * REX__ROW_WORDS], p3 = rows[3 * REX__ROW_WORDS];
	__u64 lower[4] = { ~p0 & ~p1 & within, p0 & ~p1 & within, ~p0 & p1 & within, p0 & p1 & within };

	REX__UNROLLED
	for (int i = 0; i < 4; i++)
		REX__OPAQUE(lower[i]);
	REX__UNROLLED
	for (int quarter = 0; quarter < 4; quarter++) {
		__u64 upper = (quarter & 1 ? p2 : ~p2) & (quarter & 2 ? p3 : ~p3);

		REX__OPAQUE(upper);
		REX__UNROLLED
		for (int i = 0; i < 4; i++)
			rows[(4 * quarter + i) * REX__ROW_WORDS] = upper & lower[i];
	}
}

/* Fills in one word of each row that describes the text. */
REX__GLOBAL long rex__describe(const struct rex__scan *s, struct rex__sheet *sheet, __u64 word)
{
	if (!s || !sheet)
		return REX__STOP;
	word = rex__masked(word, REX__ROW_WORDS - 1);
	volatile __u64 *column = &sheet->rows[0][word];
	__u64 left = s->length - 64 * word, present = left < 64 ? (1ULL << left) - 1 : ~0ULL, planes[8];

	column[REX__BYTES * REX__ROW_WORDS] = present;
	column[REX__OFFSETS * REX__ROW_WORDS] = present << 1 | 1;
	column[REX__LAST_BYTE * REX__ROW_WORDS] = left > 64 ? 0 : present ^ present >> 1;
	REX__UNROLLED
	for (int i = 0; i < 8; i++)
		planes[i] = *(const __u64 *)(s->text + 64 * word + 8 * i);
	rex__swap(planes, 4, 32, 0x00000000ffffffff);
	rex__swap(planes, 2, 16, 0x0000ffff0000ffff);
	rex__swap(planes, 1, 8, 0x00ff00ff00ff00ff);
	rex__swap(planes, 4, 4, 0x0f0f0f0f0f0f0f0f);
	rex__swap(planes, 2, 2, 0x3333333333333333);
	rex__swap(planes, 1, 1, 0x5555555555555555);
	REX__UNROLLED
	for (int i = 0; i < 8; i++)
		column[(i < 4 ? REX__LOW + i : REX__HIGH + i - 4) * REX__ROW_WORDS] = planes[i];
	rex__spell(column + REX__HIGH * REX__ROW_WORDS, column[REX__BYTES * REX__ROW_WORDS]);
	rex__spell(column + REX__LOW * REX__ROW_WORDS, ~0ULL);
	__u64 through = column[REX__LOW * REX__ROW_WORDS];

	REX__UNROLLED
	for (int n = 1; n < 15; n++)
		column[(REX__THROUGH + n) * REX__ROW_WORDS] = through |= column[(REX__LOW + n) * REX__ROW_WORDS];
	REX__UNROLLED
	for (int n = 0; n < 2; n++)
		column[(REX__LETTERS + n) * REX__ROW_WORDS] =
			column[(REX__HIGH + 4 + n) * REX__ROW_WORDS] | column[(REX__HIGH + 6 + n) * REX__ROW_WORDS];
	return REX__GO_ON;
}

/* Words go in fours. Those past the text start no match, whatever else they hold. */
#define REX__WORDS_PER_TEST 4

/* Returns the union of the words that it writes. */
REX__INLINE __u64 rex__compute(struct rex__sheet *sheet, const struct rex__op *op, __u64 words, const int kind)
{
	__u64 *to = sheet->rows[rex__masked(op->to, REX__ROWS - 1)];
	const __u64 *a = sheet->rows[rex__masked(op->a, REX__ROWS - 1)], *b = sheet->rows[rex__masked(op->b, REX__ROWS - 1)];
	const __u64 shift = rex__masked(op->c, REX__ROWS - 1), *c = sheet->rows[shift];
	__u64 carry = 0, all = 0;

	REX__UNROLLED
	for (__u64 i = 0; i < REX__ROW_WORDS; i++) {
		__u64 word = a[i], both = kind == REX__SHIFT ? b[i] : b[i] & c[i];

		if (kind == REX__ADVANCE) {
			both &= word;
			word = both << 1 | carry;
			carry = both >> 63;
		} else if (kind == REX__SHIFT) {
			word |= both << shift | carry;
			carry = both >> (64 - shift);
		} else if (kind == REX__STAR) {
			word |= ((word & both) + both + carry) ^ both;
			carry = (word & both) >> 63;
		} else {
			word = kind == REX__OR ? word | both : word ^ both;
		}
		all |= to[i] = word;
		REX__OPAQUE(all);
		if ((i + 1) % REX__WORDS_PER_TEST == 0 && i + 1 >= words)
			break;
	}
	return all;
}

/* Returns how far it is to the next op, or 0 at the end of the program. */
REX__GLOBAL __u64 rex__run_op(struct rex__sheet *sheet, const struct rex__op *op, __u64 words)
{
	if (!sheet || !op || op->kind > REX__STAR)
		return 0;
	__u64 all = op->kind == REX__ADVANCE ? rex__compute(sheet, op, words, REX__ADVANCE) :
		    op->kind == REX__OR      ? rex__compute(sheet, op, words, REX__OR) :
		    op->kind == REX__XOR     ? rex__compute(sheet, op, words, REX__XOR) :
		    op->kind == REX__SHIFT   ? rex__compute(sheet, op, words, REX__SHIFT) :
					       rex__compute(sheet, op, words, REX__STAR);

	return (all ? 1 : 1 + op->skip) * sizeof(*op);
}

/* Returns the kind of the op at which a program ends. */
REX__GLOBAL __u64 rex__run_program(struct rex__scan *s, const struct rex__chunk *db, struct rex__sheet *sheet, __u64 program)
{
	const __u8 *ops = s && db ? rex__record(s, db, program) : 0;
	if (!ops)
		return REX__FAILED;
	const __u64 words = s->length / 64 + 1, mask = 0x4000 - sizeof(struct rex__op);
	__u64 at = 0;

	REX__ROLLED
	for (__u64 turn = 0; turn < REX__MAX_OPS; turn++) {
		__u64 distance = rex__run_op(sheet, (const void *)(ops + at), words);

		if (!distance)
			break;
		at = rex__masked(at + distance, mask);
	}
	return ops[at];
}

/* Returns the sheet, which the first program of a scan fills in. */
REX__INLINE struct rex__sheet *rex__open_sheet(const struct rex__scan *s, struct rex__ledger *l)
{
	struct rex__sheet *sheet = rex__lookup(&rex__sheets, 0);

	if (sheet && !l->has_rows) {
		l->has_rows = 1;
		REX__UNROLLED
		for (__u64 word = 0; word < REX__ROW_WORDS; word++)
			sheet->rows[REX__OFFSETS][word] = 0;
		REX__ROLLED
		for (__u64 word = 0; word < REX__ROW_WORDS && 64 * word <= s->length; word++)
			rex__describe(s, sheet, word);
	}
	return sheet;
}
