/* A flame graph as one SVG file. It shows without scripts; with them it zooms and searches. */
#pragma once

#include "base/buffer.h"
#include "perf/call_tree.h"

/* The low bits of an item choose its colour. */
enum flame_kind {
	FLAME_NATIVE,
	FLAME_KERNEL,
	FLAME_JIT,
	FLAME_LABEL
};
#define FLAME_KIND_BITS 2

struct flame_graph {
	const char *title;
	const char *unit; /* such as "samples" */
	const call_walk *walk;
	call_namer *name;
	const void *context;
};

void flame_graph_write(const struct flame_graph *graph, struct buffer *out);
