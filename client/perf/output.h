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
	/* Appends to `output->rendered`, once for each site. May be NULL. */
	void (*render)(struct output *output, const struct site *site);
	int (*add)(struct output *output, const struct perf_stack *stack, struct symd_error *err);
	int (*finish)(struct output *output, struct symd_error *err); /* may be NULL */
};

extern const struct output_format folded_format;
extern const struct output_format script_format;
extern const struct output_format pprof_format;
extern const struct output_format svg_format;

static inline struct bytes output_rendering(const struct output *output, uint32_t site)
{
	const struct rendering *rendering = &output->renderings.items[site];
	return bytes_of(output->rendered.data + rendering->start, rendering->size);
}

/* The low bits of an item choose its colour in a flame graph. */
enum flame_kind {
	FLAME_NATIVE,
	FLAME_KERNEL,
	FLAME_JIT,
	FLAME_LABEL
};
#define FLAME_KIND_BITS 2

void flame_graph_write(const call_walk *walk, const struct perf_options *options);
