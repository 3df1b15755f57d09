// Answers requests on standard input with Hyperscan, one line for each. Data is in hex, after an x.
//
//	p FLAGS ID MIN_OFFSET MAX_OFFSET MIN_LENGTH xREGEX   add a pattern (no answer); -1 for a parameter not given
//	c                compile the patterns added: "ok", or Hyperscan's message
//	s xDATA          scan: 1 or 0
//	e xDATA          scan: ID START END for each match
//	t RUNS xDATA     nanoseconds for one scan that stops at the first match
//	f SKIP xPATH     read a stream of frames, each after its length in 4 bytes; a scan skips so many bytes of each: "ok"
//	r RUNS x         nanoseconds to copy the next frame of the stream and scan it
//	n RUNS x         the same with no scan
#include <hs/hs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_PATTERNS = 1 << 15 };

static char *patterns[MAX_PATTERNS];
static unsigned flags[MAX_PATTERNS], ids[MAX_PATTERNS], count;
static hs_expr_ext_t parameters[MAX_PATTERNS];
static const hs_expr_ext_t *extensions[MAX_PATTERNS];
static hs_database_t *database;
static hs_scratch_t *scratch;

static int digit(char c) { return c <= '9' ? c - '0' : c - 'a' + 10; }

// Decodes in place, to the start of the line.
static unsigned decode(char *line)
{
	unsigned size = 0;
	for (const char *hex = strchr(line, 'x') + 1; *hex != '\n'; hex += 2)
		line[size++] = digit(hex[0]) << 4 | digit(hex[1]);
	line[size] = 0;
	return size;
}

static int halt(unsigned id, unsigned long long from, unsigned long long to, unsigned how, void *context) { return 1; }

static int matches(const char *data, unsigned size)
{
	return hs_scan(database, data, size, 0, scratch, halt, NULL) == HS_SCAN_TERMINATED;
}

static int print(unsigned id, unsigned long long from, unsigned long long to, unsigned how, void *context)
{
	printf("%u %llu %llu ", id, from, to);
	return 0;
}

static void describe(const char *numbers)
{
	long long low, high, length;
	sscanf(numbers, "%u %u %lld %lld %lld", &flags[count], &ids[count], &low, &high, &length);
	parameters[count] = (hs_expr_ext_t){
		.flags = (low >= 0) * HS_EXT_FLAG_MIN_OFFSET | (high >= 0) * HS_EXT_FLAG_MAX_OFFSET | (length >= 0) * HS_EXT_FLAG_MIN_LENGTH,
		.min_offset = low, .max_offset = high, .min_length = length,
	};
	extensions[count] = parameters[count].flags ? &parameters[count] : NULL;
}

static void compile(void)
{
	hs_compile_error_t *error;
	hs_free_database(database);
	database = NULL;
	if (hs_compile_ext_multi((const char *const *)patterns, flags, ids, extensions, count, HS_MODE_BLOCK, NULL, &database, &error)) {
		puts(error->message);
		hs_free_compile_error(error);
	} else {
		hs_alloc_scratch(database, &scratch);
		puts("ok");
	}
	while (count)
		free(patterns[--count]);
}

static double now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1e9 + t.tv_nsec;
}

static char *stream;
static long stream_size, cursor;
static unsigned skip;

static void read_stream(const char *path)
{
	FILE *file = fopen(path, "rb");
	if (!file || fseek(file, 0, SEEK_END))
		exit(1);
	stream_size = ftell(file);
	stream = realloc(stream, stream_size);
	rewind(file);
	if (fread(stream, stream_size, 1, file) != 1)
		exit(1);
	fclose(file);
	cursor = 0;
}

// The copy brings the frame into the cache, as that of the kernel's feeder does.
static double time_stream(int runs, int scan)
{
	static char packet[1 << 16];
	double start = now();
	for (int i = 0; i < runs; i++) {
		unsigned size;
		memcpy(&size, stream + cursor, 4);
		memcpy(packet, stream + cursor + 4, size);
		__asm__ volatile("" : : "r"(packet) : "memory");
		if (scan)
			matches(packet + skip, size - skip);
		cursor += 4 + size;
		if (cursor == stream_size)
			cursor = 0;
	}
	return (now() - start) / runs;
}

int main(void)
{
	char *line = NULL;
	for (size_t room = 0; getline(&line, &room, stdin) > 0; fflush(stdout)) {
		char request = line[0];
		int number = atoi(line + 1);
		if (request == 'p')
			describe(line + 1);
		unsigned size = request == 'c' ? 0 : decode(line);
		if (request == 'p') {
			patterns[count++] = strdup(line);
		} else if (request == 'c') {
			compile();
		} else if (request == 'e') {
			hs_scan(database, line, size, 0, scratch, print, NULL);
			puts("");
		} else if (request == 's') {
			printf("%d\n", matches(line, size));
		} else if (request == 'f') {
			skip = number;
			read_stream(line);
			puts("ok");
		} else if (request == 'r' || request == 'n') {
			printf("%f\n", time_stream(number, request == 'r'));
		} else {
			double start = now();
			for (int i = 0; i < number; i++)
				matches(line, size);
			printf("%f\n", (now() - start) / number);
		}
	}
}
