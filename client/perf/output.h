/* The formats in which `symctl perf` writes stacks. */
#pragma once

#include "perf/call_tree.h"
#include "perf/replay.h"

/* Writes the stacks of a whole recording to the console, and then a summary as its warnings. */
int output_recording(struct perf_data *data, const struct perf_options *options,
		     struct symd_error *err);

/* ---- For the formats ---- */

struct output {
	const struct perf_options *options;
	const struct perf_facts *facts;
	struct sites *sites;
	uint64_t first_ns;
	uint64_t last_ns;
	struct call_tree tree;
	/* What a format has worked out for each site, by its position. */
	ARRAY(struct rendering {
		uint32_t start;
		uint32_t size;
	}) renderings;
	struct buffer rendered;
};

struct output_format {
	bool has_one_event;
	bool needs_offsets;
	int (*add)(struct output *output, const struct perf_stack *stack, struct symd_error *err);
	int (*finish)(struct output *output, struct symd_error *err); /* may be NULL */
};

extern const struct output_format folded_format;
extern const struct output_format script_format;
extern const struct output_format pprof_format;
extern const struct output_format svg_format;

/* Has `render` append to `output->rendered` for each site that is new. */
int output_render_sites(struct output *output, void (*render)(struct output *, const struct site *),
			struct symd_error *err);

static inline struct bytes output_rendering(const struct output *output, uint32_t site)
{
	const struct rendering *rendering = &output->renderings.items[site];
	return bytes_of(output->rendered.data + rendering->start, rendering->size);
}
