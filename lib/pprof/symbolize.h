/* Gives functions and lines to the locations of a profile that have none, and keeps all else.
 * The caller looks each batch of addresses up between two steps, in any way and at any time.
 * Only mappings take memory of their own, and they are limited. */
#pragma once

#include "base/array.h"
#include "pprof/pprof.h"

#define PPROF_MAX_MAPPINGS 262144
#define PPROF_MAX_FILES 32768

struct pprof_symbolizer {
	struct bytes input; /* borrowed, and not compressed */
	const char *name;   /* of the input, for messages */
	size_t batch_size;  /* the most addresses in a batch; 0 for many */
	/* Called once for each file that needs names. `*ret` stays NULL if it has no module. */
	int (*open)(void *context, const char *path, struct bytes build_id,
		    struct symd_module **ret, struct symd_error *err);
	void *context;

	ARRAY(struct symd_address) addresses; /* of the batch */
	size_t location_count;
	size_t bare_count;  /* locations that came without lines */
	size_t named_count; /* those of them that got a name */

	struct bytes batch; /* the stretch of the input that `addresses` come from */
	size_t string_count;
	struct int_map
		texts; /* a string's index + 1 to its field's offset + 1, if a mapping has it */
	ARRAY(struct pprof_mapping) mappings;
	struct int_map mapping_positions; /* an id + 1 to a position + 1 */
	struct int_map first_mappings;    /* a file's two strings to a position + 1 */
	struct pprof_writer writer;
};

void pprof_symbolizer_clear(struct pprof_symbolizer *p);

/* Fails with EBADMSG if the input is no profile, and with E2BIG past PPROF_MAX_MAPPINGS. */
int pprof_begin(struct pprof_symbolizer *p, struct symd_error *err);

/* Fills `addresses`, perhaps with none, and returns 1. After the last batch it returns 0: the input
 * can then go, and `writer` is ready for pprof_finish(). Fails with E2BIG past PPROF_MAX_FILES, and
 * once the new profile is past twice PPROF_MAX_SIZE, which protobuf cannot hold. */
int pprof_next_batch(struct pprof_symbolizer *p, struct symd_error *err);

/* Takes an answer for each of `addresses`. `linked` are the same without demangling, or NULL. */
void pprof_take_answers(struct pprof_symbolizer *p, const struct symd_answer *answers,
			const struct symd_answer *linked);
