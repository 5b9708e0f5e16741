/* The binary and the samples that `create` and `working-set` start from. */
#pragma once

#include <symd.h>

#include "autofdo/formats/samples.h"
#include "render/console.h"

typedef ARRAY(struct symd_range) range_array;

struct input {
	struct symd *symd;
	struct symd_result *result; /* is overwritten */
	struct console *console;    /* for warnings */
	struct symd_module *module;
	const char *binary; /* the path or build id that it was opened by */

	/* The samples, and their file's name in one of the two formats. The other name is NULL. */
	int fd;
	const char *ranges;
	const char *perf;

	uint64_t base;     /* is subtracted from the addresses of `ranges` */
	const char *name;  /* what `perf` calls the binary; or NULL */
	const char *event; /* the only one of `perf` to use; or NULL */
	double min_share;  /* of the samples, that must lie in the binary's functions */
	bool trusts_fit;   /* make no other check that the samples are this binary's */

	/* What input_load() finds. */
	ARRAY(struct symd_segment) code; /* the executable segments */
	struct samples samples;          /* in ELF addresses */
	/* What ran: the ranges, or failing any the addresses. Each lies within one function. */
	ARRAY(struct counted_pair) ran;
	range_array functions; /* the symbols that those lie in, by address */
};

/* Reads the samples, and keeps those that lie in the binary's functions. Fails if too few do, or if
 * their branches are those of other code. */
int input_load(struct input *input, struct symd_error *err);
void input_clear(struct input *input);

/* For input_load(): fills the samples from `perf`. Fails, and says why, if no process of the
 * recording mapped that very binary. */
int recording_read(struct input *input, struct symd_error *err);

#define BATCH_PAIRS 2048

/* Symbolizes `from` and `to` of up to BATCH_PAIRS pairs, in turn. Returns how many it took. */
int input_symbolize(const struct input *input, const struct counted_pair *pairs, size_t count,
		    uint32_t flags, const struct symd_answer **ret, struct symd_error *err);

/* Sorts them and joins those that overlap. False when memory ran out. */
bool ranges_settle(range_array *ranges);
