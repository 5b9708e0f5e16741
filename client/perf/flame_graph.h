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

/* `unit` is such as "samples". */
void flame_graph_write(const call_walk *walk, const char *title, const char *unit,
		       struct buffer *out);
