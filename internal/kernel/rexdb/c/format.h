/*
 * Table format 1. Programs are compiled against it, so nothing here may change.
 *
 * A database is an image: little-endian records that refer to each other by their offsets in it, with a
 * rex__database at 0. It is held in an array of chunks. Chunk n has the image from n * REX__CHUNK_STEP on, and
 * overlaps the next by REX__CHUNK_SLACK, so that a record is whole in the chunk in which it starts.
 */
#define REX__FORMAT 1
#define REX__CHUNK_STEP (1 << 20)
#define REX__CHUNK_SLACK (1 << 18)

/*
 * The map has a slot for each database, and is an array because the kernel reads one with no call. A database lies
 * in any of the first REX__TRIES slots of its id: (id + try * (id * REX__SLOT_MULTIPLIER >> 20 | 1)) % REX__SLOTS.
 */
#define REX__SLOTS 4096
#define REX__TRIES 16
#define REX__SLOT_MULTIPLIER 0x9e3779b1U

#define REX__MAX_PATTERNS 32768
#define REX__MAX_FILTERS 4
#define REX__MAX_BUCKET 256 /* entries */
#define REX__MAX_WORDS 1024 /* in a machine's vectors */
#define REX__MAX_JUMPS 16384
#define REX__NARROW_JUMPS 4

/* Each chunk starts with this, in every format. */
struct rex__label {
	__u32 format;
	__u32 id;
	__u64 patterns;
	__u64 epoch;
	__u64 loaded; /* seconds since 1970 */
	__u64 size;   /* of the image */
	char note[256];
};

/* With this multiplier, a mark's index is the gram's upper half. */
#define REX__PAIRS (1 << 30)

/*
 * A filter samples the text: it probes the four bytes that end at offsets span, span + stride and so on.
 * Those bytes & gram_mask are a gram. If the gram's mark is set, the entries of its bucket are tried.
 */
struct rex__filter {
	__u64 mark_multiplier; /* the mark's index is gram * this >> 46 & mark_mask */
	__u32 mark_mask;
	__u32 marks; /* bytes; they start in chunk 0 */
	__u32 gram_mask;
	__u32 span;
	__u32 stride; /* 1 to 6, 8, 12 or 16 */
	__u32 bucket_multiplier, bucket_shift; /* the bucket's index is (__u32)(gram * multiplier) >> shift */
	__u32 buckets; /* a __u32 for each: where its entries start; then where the last ends */
};

/* What an assertion can ask about the byte on one side of it. A context is before * REX__KINDS + after. */
enum { REX__OUTSIDE, REX__NEWLINE, REX__LAST_NEWLINE, REX__WORD_BYTE, REX__OTHER_BYTE, REX__KINDS };

struct rex__database {
	__u32 min_length; /* no shorter text matches */
	__u32 patience;   /* the price after which confirming is not worth it. Prices are in ops */
	__u32 head;       /* 0, or the automaton of the only search, if that is anchored; it is in chunk 0 */
	__u32 pattern_count, patterns; /* rex__pattern, in the order of their ids */
	__u32 search_count, searches;  /* rex__search */
	__u32 filter_count;
	struct rex__filter filters[REX__MAX_FILTERS];
	__u8 kinds[256]; /* of each byte, when it is not the last */
};

/* Distances, from -127 to 127, count back from the end of the gram. */
struct rex__entry {
	__u64 mask, value; /* what the eight bytes at check_back must be; zeros precede the text */
	__u32 gram;
	__u32 trigger;
	__s32 factor_back, check_back;
};

struct rex__reach {
	__u16 forward, backward;
};

/* A pattern matches through a hit if both automata match, reading from the byte at factor_back. */
struct rex__trigger {
	__u32 pattern; /* its index */
	__u32 forward;
	__u32 backward; /* or 0 */
	__u32 backward_first;
	struct rex__reach reach;      /* up to 256; past it an automaton may be wrong */
	struct rex__reach late_reach; /* what is worth reading in a long text, once some pattern is owed */
	__u32 price;                  /* that is spent on confirming before the pattern is owed instead */
};

/* A search reads the text from its start. Unless it ends dead, any of its patterns may match. */
struct rex__search {
	__u32 automaton;
	__u32 word_count, words; /* rex__word */
	__u32 price, lead;       /* of settling them, or 0 if that never pays; and how far to read first, up to 256 */
};

/* Part of a set of patterns: bit n stands for pattern 64 * index + n. */
struct rex__word {
	__u64 index, bits;
};

/*
 * A deterministic automaton. Rows of __u16 cells follow it: the outcome if the text ends, then a cell for each
 * column. An even cell is a state: the offset of its row from the first. An odd one is an outcome.
 */
struct rex__automaton {
	__u8 columns[256];
	__u32 ids; /* __u32 */
	__u8 rows[];
};

enum {
	REX__DEAD = 1,      /* nothing matches */
	REX__UNDECIDED = 3, /* ask the machines */
	REX__MATCHED = 5,   /* something matches */
	REX__ENDED = 7,     /* plus 2 * n: a match of ids[n] ends with this byte, and may be reported as it is */
};

/* All patterns of an id have the same flags. */
enum {
	REX__SHARED = 1,  /* several have the id, and an end counts once */
	REX__ONCE = 2,    /* only the first end counts */
	REX__LEFTMOST = 4 /* the start is reported */
};

struct rex__pattern {
	__u32 id, flags;
	__u32 min_end, max_end; /* other ends do not count */
	__u32 min_length;
	__u32 forward;  /* rex__machine */
	__u32 backward; /* one that reads from an end to the starts, or 0 */
	__u32 program;  /* rex__op, which find the same ends as forward in up to REX__ROW_WORDS * 64 - 1 bytes; or 0 */
};

/* A row has a bit for each offset in the text, and one for its end. */
#define REX__ROW_WORDS 32
#define REX__MAX_OPS 1025

enum {
	REX__HIGH = 0,     /* plus n: the byte's high nibble is n */
	REX__LOW = 16,     /* plus n: its low nibble is n. Past the end this says nothing */
	REX__THROUGH = 31, /* plus n, from 1 to 14: its low nibble is at most n. Nor does this */
	REX__LETTERS = 46, /* plus n, 0 or 1: its high nibble is 4 + n or 6 + n */
	REX__NONE = 48,
	REX__BYTES,     /* there is a byte */
	REX__OFFSETS,   /* there is a byte, or the end */
	REX__LAST_BYTE,
	REX__RESULT,    /* this and all later rows are written by ops */
	REX__ROWS = 64
};

/* Shifts and carries go towards later offsets. */
enum {
	REX__ADVANCE, /* (a & b & c) << 1 */
	REX__OR,      /* a | (b & c) */
	REX__XOR,     /* a ^ (b & c) */
	REX__SHIFT,   /* a | b << c, where c is a number from 1 to 63 */
	REX__STAR,    /* a, and whatever follows one of a by a run of b & c */
	REX__FOUND,   /* ends the program, with the ends of its matches in REX__RESULT */
	REX__FAILED,
};

/* An op writes a row. If that is left empty, the program passes over skip more ops. */
struct rex__op {
	__u8 kind, to, a, b;
	__u16 c, skip;
};

struct rex__edges {
	__u64 shifts; /* the positions that follow the one before them */
	__u64 loops;  /* and those that follow themselves */
};

/*
 * A machine has a bit for each position of a pattern, and starts with bit 0. A step enters positions by shifts,
 * loops and jumps, and keeps those that read the byte. If accept is then set, a match ended before that byte.
 * There is one more step outside the text, which reads class 0.
 */
struct rex__machine {
	__u32 words, accept;
	__u32 jump_count, jumps; /* rex__jump */
	__u32 reads;             /* a vector of __u64 for each class */
	__u32 narrow;            /* one word; REX__NARROW_JUMPS jumps, padded with zeros, follow it, and then reads */
	__u8 classes[256];
	struct rex__edges edges[]; /* for each word */
};

/* If any of from is active, and when has the bit of the context, all of to is entered. */
struct rex__jump {
	__u64 from, to;
	__u16 from_word, to_word;
	__u32 when;
};

struct rex__chunk {
	struct rex__label label;
	union {
		struct rex__database database;
		__u8 image[REX__CHUNK_STEP + REX__CHUNK_SLACK];
	};
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, REX__SLOTS);
	__type(key, __u32);
#ifdef REX_PIN_BY_NAME
	__uint(pinning, LIBBPF_PIN_BY_NAME);
#endif
	__array(values, struct {
		__uint(type, BPF_MAP_TYPE_ARRAY);
		__uint(map_flags, BPF_F_INNER_MAP);
		__uint(max_entries, 1);
		__uint(key_size, sizeof(__u32));
		__uint(value_size, sizeof(struct rex__chunk));
	});
} rex_databases SEC(".maps");
