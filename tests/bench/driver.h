/* What the benchmarks' C programs share. A failure ends the program with a message. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "symd.h"

uint64_t now_ns(void);
/* How much is allocated. */
size_t heap_bytes(void);

/* `r` is what a call of libsymd returned. */
void check(int r, const struct symd_error *error);

/* One module, with a client of its own and addresses to look up in it. */
struct workload {
	struct symd *symd;
	struct symd_module *module;
	struct symd_result *result;
	struct symd_address *addresses;
	size_t count;
};

/* `flags` are enum symd_flag and `parts` enum symd_part. The file has a hex address on each line.
 */
struct workload workload_open(uint32_t flags, const char *module_path, uint32_t parts,
			      const char *addresses_path);
void workload_close(struct workload *workload);

/* A process that answers each request on a Unix socket with a reply, and does nothing else. */
struct echo {
	int fd;
	int pid;
	size_t request_size;
	size_t reply_size;
	char *buffer;
};

struct echo echo_start(size_t request_size, size_t reply_size);
void echo_round_trip(const struct echo *echo);
void echo_stop(struct echo *echo);

/* Sorts them. */
double median_of(double *values, size_t count);
