/* Gives functions and lines to the locations of a profile that have none, and keeps all else.
 * The caller looks the addresses up between the two steps, in any way and at any time. */
#pragma once

#include "base/array.h"
#include "pprof/pprof.h"

struct pprof_symbolizer {
	struct bytes input; /* borrowed, and not compressed */
	const char *name;   /* of the input, for messages */
	/* Called once for each mapping that needs names. `*ret` stays NULL if it has no module. */
	int (*open)(void *context, const char *path, struct bytes build_id,
		    struct symd_module **ret, struct symd_error *err);
	void *context;

	ARRAY(struct symd_address) addresses;
	size_t bare_count;  /* locations that came without lines */
	size_t named_count; /* those of them that got a name */

	ARRAY(struct bytes) strings;
	ARRAY(struct pprof_mapping) mappings;
	struct int_map mapping_positions;        /* an id + 1 to a position + 1 */
	ARRAY(struct pprof_mapping *) locations; /* NULL for one that is not looked up */
	struct pprof_writer writer;
};

void pprof_symbolizer_clear(struct pprof_symbolizer *p);

/* Fills `addresses`. Fails with EBADMSG if the input is no profile. */
int pprof_list_addresses(struct pprof_symbolizer *p, struct symd_error *err);

/* Appends the profile, gzipped, given an answer for each address. A failure appends nothing. */
int pprof_write_symbolized(struct pprof_symbolizer *p, const struct symd_answer *answers,
			   struct buffer *out, struct symd_error *err);
