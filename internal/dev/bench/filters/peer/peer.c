// Times libpcap and plain C on one filter. filter.h defines the function `plain`.
//
// Usage: peer FRAME_SIZE BUDGET_NS EXPRESSION_FILE FRAMES_FILE
// It writes, in the machine's byte order: the length of libpcap's program and that program; then for
// libpcap and for plain C, the best time for a frame as a double, and a 32-bit result for each frame.
#include <arpa/inet.h>
#include <err.h>
#include <pcap/pcap.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static inline uint16_t be16(const uint8_t *p) {
	uint16_t v;
	memcpy(&v, p, sizeof v);
	return ntohs(v);
}

static inline uint32_t be32(const uint8_t *p) {
	uint32_t v;
	memcpy(&v, p, sizeof v);
	return ntohl(v);
}

// Like a filter that is chosen at run time, it is neither inlined nor fitted to its caller.
__attribute__((noipa)) uint32_t plain(const uint8_t *p, uint32_t length);

#include "filter.h"

static struct bpf_program program;
static uint8_t *frames;
static uint32_t *results;
static size_t frame_size, count;

static void run_libpcap(const uint8_t *frame, size_t size, uint32_t *result, const uint32_t *end) {
	struct pcap_pkthdr header = {.caplen = size, .len = size};
	for (; result < end; frame += size)
		*result++ = pcap_offline_filter(&program, &header, frame);
}

static void run_plain(const uint8_t *frame, size_t size, uint32_t *result, const uint32_t *end) {
	for (; result < end; frame += size)
		*result++ = plain(frame, size);
}

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1e9 + t.tv_nsec;
}

static void measure(void (*run)(const uint8_t *, size_t, uint32_t *, const uint32_t *), double budget) {
	double best = 1e18, first = now(), end;
	do {
		double start = now();
		run(frames, frame_size, results, results + count);
		end = now();
		if ((end - start) / count < best)
			best = (end - start) / count;
	} while (end - first < budget);
	fwrite(&best, sizeof best, 1, stdout);
	fwrite(results, sizeof *results, count, stdout);
}

// read_file aligns the bytes to a page, as Go does a large slice, and ends them with a 0.
static void *read_file(const char *path, size_t *size) {
	FILE *file = fopen(path, "rb");
	if (!file || fseek(file, 0, SEEK_END))
		err(1, "%s", path);
	*size = ftell(file);
	rewind(file);
	void *bytes;
	if (posix_memalign(&bytes, 4096, *size + 1) || fread(bytes, 1, *size, file) != *size)
		errx(1, "cannot read %s", path);
	fclose(file);
	((char *)bytes)[*size] = 0;
	return bytes;
}

int main(int argc, char **argv) {
	if (argc != 5)
		errx(2, "need 4 arguments");
	size_t size;
	const char *expression = read_file(argv[3], &size);
	frames = read_file(argv[4], &size);
	frame_size = atoi(argv[1]);
	count = size / frame_size;
	results = calloc(count, sizeof *results);
	pcap_t *pcap = pcap_open_dead(DLT_EN10MB, 262144);
	if (!results || !pcap)
		errx(1, "out of memory");
	if (pcap_compile(pcap, &program, expression, 1, PCAP_NETMASK_UNKNOWN))
		errx(1, "%s", pcap_geterr(pcap));
	fwrite(&program.bf_len, sizeof program.bf_len, 1, stdout);
	fwrite(program.bf_insns, sizeof *program.bf_insns, program.bf_len, stdout);
	measure(run_libpcap, atof(argv[2]));
	measure(run_plain, atof(argv[2]));
	return fflush(stdout) != 0;
}
