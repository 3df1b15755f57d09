/*
 * The state of a scan.
 *
 * Searches and filters find the patterns that may match, and owe each a run of its program or its machine. Those are
 * always right, take linear time and run once at most. The rest only spares them work.
 *
 * The verifier shapes the code. Functions are global, so that each is checked once, however many calls a program
 * has; that is why they test their pointers and bound their arguments. Whatever changes in a bpf_loop lives in a
 * map value, since Linux 6.1 miscomputes what is on the stack. Numbers are 64 bits wide, since clang would
 * otherwise test one copy of a number and use another.
 */
#define REX__GLOBAL __attribute__((noinline))
#define REX__INLINE static inline __attribute__((always_inline))
#define REX__UNUSED __attribute__((unused))
#define REX__ROLLED _Pragma("clang loop unroll(disable)")
#define REX__UNROLLED _Pragma("clang loop unroll(full)")

/* Hides a value from clang, which would drop a bound that it can prove and the verifier cannot. */
#define REX__OPAQUE(x) asm volatile("" : "+r"(x))

/* What most functions return. */
enum { REX__GO_ON, REX__STOP, REX__SKIP };

/* How far an automaton reads in one call, and so may seem to the verifier to read outside the text. */
#define REX__REACH 256

/* And how far a block of probes may. */
#define REX__OVERRUN 512

#define REX__PATTERN_WORDS (REX__MAX_PATTERNS / 64)

struct rex__matches {
	__u32 count;
	__u32 id, from, to; /* of the one to report */
};

struct rex__request {
	__u32 database_id, flags;
	__u32 slot;
	struct rex__matches found;
};

enum { REX__OWING_NONE, REX__OWING_SOME, REX__OWING_ALL };

struct rex__scan {
	struct rex__request request;
	__u64 length;
	__u64 filter, probe; /* the filter at work, and where its next gram ends */
	__u64 spent, repaid; /* on confirming, in bytes read; and how much of that has led to a debt */
	__u64 op_cost;       /* in bytes read */
	__u32 searched; /* the searches are known to be dead */
	__u32 owing;
	__u32 stale; /* the database was replaced, and a chunk of the old one is out of reach */
	__u8 before[REX__REACH]; /* never written */
	__u8 text[REX_MAX_LENGTH + REX__OVERRUN];
};

/* What only a scan that owes needs. It is apart because a per-CPU value holds 32 KB at most. */
struct rex__ledger {
	__u64 cursor; /* the word of owed that is being settled */
	struct rex__matches group; /* of the id that is being settled */
	struct rex__pattern pattern;
	__u32 machine, narrow;
	__u32 has_rows;            /* the sheet describes this text */
	__u32 opens_group;         /* no earlier pattern of its id has matched */
	__s64 at, stop, direction; /* where the machine reads next, and where it must not */
	__s64 from, to;            /* of the last match that counts; to is -1 if there is none */
	__u64 carry, alive;        /* between the batches of a step */
	__u64 owed[REX__PATTERN_WORDS];
	__u64 ends[REX__PATTERN_WORDS]; /* a bit for each offset at which a shared id has matched */
	__u64 active[REX__MAX_WORDS], entered[REX__MAX_WORDS];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct rex__scan);
} rex__scans SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct rex__ledger);
} rex__ledgers SEC(".maps");

/* What a bpf_loop hands to its callback. */
struct rex__loop {
	struct rex__scan *s;
	const struct rex__chunk *db;
	struct rex__ledger *l; /* while debts are settled */
};

REX__INLINE void *rex__lookup(void *map, __u32 key)
{
	return bpf_map_lookup_elem(map, &key);
}

REX__INLINE const struct rex__chunk *rex__chunk_of(__u32 slot, __u32 index)
{
	void *chunks = rex__lookup(&rex_databases, slot);

	return chunks ? rex__lookup(chunks, index) : 0;
}

/* A callback must return 0 or 1, and the verifier knows nothing of what a global function returns. */
REX__INLINE long rex__stops(long result)
{
	REX__OPAQUE(result);
	return result != REX__GO_ON;
}

REX__INLINE __u64 rex__masked(__u64 x, __u64 mask)
{
	REX__OPAQUE(x);
	return x & mask;
}

/*
 * In assembly, since the verifier learns nothing from a test of a copy, such as clang makes when it spills.
 * It meets the general case first, which then covers the other.
 */
#define REX__AT_MOST(x, limit)                                                                       \
	({                                                                                           \
		__u64 rex__x = (x);                                                                  \
		asm volatile("if %0 > %1 goto +1\n\tgoto +1\n\t%0 = %1" : "+r"(rex__x) : "i"(limit)); \
		rex__x;                                                                              \
	})

REX__INLINE const void *rex__within(const struct rex__chunk *chunk, __u64 offset)
{
	return chunk->image + rex__masked(offset, REX__CHUNK_STEP - 1);
}

/*
 * Finds a record, given chunk 0. A global function cannot take a map, so a later chunk is looked up by the
 * database's slot again, and may turn out to be of its successor.
 */
REX__INLINE const void *rex__record(struct rex__scan *s, const struct rex__chunk *db, __u64 offset)
{
	const struct rex__chunk *chunk = db;

	if (__builtin_expect(offset >= REX__CHUNK_STEP, 0)) {
		chunk = rex__chunk_of(s->request.slot, offset / REX__CHUNK_STEP);
		if (!chunk || chunk->label.epoch != db->label.epoch) {
			s->stale = 1;
			return 0;
		}
	}
	return rex__within(chunk, offset);
}

/* Sets the first count words of a set, and at least one, to value. */
REX__INLINE void rex__fill_here(__u64 (*set)[REX__PATTERN_WORDS], __u64 count, __u64 value)
{
	REX__ROLLED
	for (__u64 i = 0; i < REX__PATTERN_WORDS; i++) {
		(*set)[i] = value;
		REX__OPAQUE(count);
		if (i + 1 >= count)
			break;
	}
}

REX__GLOBAL long rex__fill(__u64 (*set)[REX__PATTERN_WORDS], __u64 count, __u64 value)
{
	if (!set)
		return REX__STOP;
	rex__fill_here(set, count, value);
	return REX__GO_ON;
}

/* Returns the ledger, in which a scan's first debt clears the last scan's. */
REX__INLINE struct rex__ledger *rex__open_ledger(struct rex__scan *s, const struct rex__chunk *db)
{
	struct rex__ledger *l = rex__lookup(&rex__ledgers, 0);

	if (l && s->owing == REX__OWING_NONE) {
		rex__fill_here(&l->owed, (db->database.pattern_count + 63) / 64, 0); /* a call would be one too deep */
		s->owing = REX__OWING_SOME;
	}
	return l;
}
