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

#define REX__MAX_DATABASES 1024
#define REX__MAX_PATTERNS 32768
#define REX__MAX_FILTERS 4
#define REX__MAX_BUCKET 256 /* entries */
#define REX__MAX_WORDS 1024 /* in a machine's vectors */
#define REX__MAX_JUMPS 16384
#define REX__NARROW_JUMPS 4

/* Each chunk starts with this, in every format. */
struct rex__label {
	__u32 format;
	__u32 patterns;
	__u64 epoch;
	__u64 loaded; /* seconds since 1970 */
	__u64 size;   /* of the image */
	char note[256];
};

/*
 * A filter samples the text: it probes the four bytes that end at offsets span, span + stride and so on.
 * Those bytes & gram_mask are a gram. If the gram's mark is set, the entries of its bucket are tried.
 */
struct rex__filter {
	__u64 mark_multiplier; /* 0: the mark's index is the gram's upper half. Else gram * this >> 46 & mark_mask */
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
	__u32 patience;   /* for each byte of text, how much confirming is worth it, in bytes read */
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

/* A pattern matches through a hit if both automata match, reading from the byte at factor_back. */
struct rex__trigger {
	__u32 pattern; /* its index */
	__u32 forward;
	__u32 backward; /* or 0 */
	__u32 backward_first;
};

/* A search reads the text from its start. Unless it ends dead, any of its patterns may match. */
struct rex__search {
	__u32 automaton;
	__u32 word_count, words; /* rex__word */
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
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(max_entries, REX__MAX_DATABASES);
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
