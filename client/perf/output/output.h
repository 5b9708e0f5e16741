/* The formats in which `symctl perf` writes stacks. */
#pragma once

#include "perf/output/call_tree.h"
#include "perf/replay.h"

/* Writes the stacks of a whole recording to the console, and then a summary as its warnings. */
int output_recording(struct perf_data *data, const struct perf_options *options,
		     struct symd_error *err);

/* ---- For the formats ---- */

struct output {
	const struct perf_options *options;
	const struct perf_facts *facts;
	const struct selection *selection;
	struct sites *sites;
	uint64_t first_ns;
	uint64_t last_ns;
	uint64_t stack_count;
	uint64_t first_period;
	bool periods_differ;
	bool is_off_cpu; /* of the first sample's event */

	struct call_tree tree;
	struct interner items; /* what the tree's items stand for, if not for strings or sites */
	/* For a flame graph: source lines, and the weight of each within a node. */
	struct interner lines;
	struct int_map line_weights;
	/* What a format has worked out for each site, by its position. */
	ARRAY(struct rendering {
		uint32_t start;
		uint32_t size;
	}) renderings;
	struct buffer rendered;
};

/* Which other form of each function's name a format needs. */
enum output_alias {
	ALIAS_NONE,
	ALIAS_LINKAGE_NAME,
	ALIAS_SHORT_NAME,
};

struct output_format {
	bool is_tree_of_names; /* which holds one event, and needs a name for every site */
	bool shows_weights;    /* as numbers, whose unit therefore matters */
	bool needs_offsets;
	enum output_alias alias;
	/* Appends to `output->rendered`, once for each site. May be NULL. */
	void (*render)(struct output *output, const struct site *site);
	int (*add)(struct output *output, const struct perf_stack *stack, struct symd_error *err);
	int (*finish)(struct output *output, struct symd_error *err); /* may be NULL */
};

extern const struct output_format folded_format;
extern const struct output_format script_format;
extern const struct output_format pprof_format;
extern const struct output_format svg_format;
extern const struct output_format top_format;

static inline struct bytes output_rendering(const struct output *output, uint32_t site)
{
	const struct rendering *rendering = &output->renderings.items[site];
	return bytes_of(output->rendered.data + rendering->start, rendering->size);
}

/* Whether the periods of an event are the nanoseconds for which a thread did not run. */
static inline bool output_is_off_cpu(const struct output *output, uint32_t event)
{
	return output->options->off_cpu ||
	       perf_event_is_off_cpu(&output->facts->events.items[event]);
}

/* ---- For the formats that are a tree of names. Names are strings of the sites. ---- */

/* The name of a site that has no frames, such as "libc.so.6+0x1a40" or "[libc.so.6]". */
uint32_t output_unnamed(struct output *output, const struct site *site);

uint64_t output_weight(const struct output *output, const struct perf_stack *stack);

/* Adds what a stack lies under: its thread, and a mark if it is incomplete. Returns the last node.
 */
uint32_t output_add_labels(struct output *output, const struct perf_stack *stack,
			   uint32_t (*item_of)(struct output *output, uint32_t name));
/* Counts a stack under `node`. Its sites are rendered as items, outermost first. */
void output_add_items(struct output *output, uint32_t node, const struct perf_stack *stack);

/* These two are for the end, when it is known whether periods differ. */
bool output_weighs_periods(const struct output *output);
/* `name` gets the output for its context. */
int output_walk(struct output *output, call_namer *name, call_walk *walk, struct symd_error *err);
