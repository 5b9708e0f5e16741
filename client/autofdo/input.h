/* The binary and the samples that `create` and `working-set` start from. */
#pragma once

#include "autofdo/formats/samples.h"
#include "cli/options.h"

/* As given on the command line; any may be NULL. */
struct input_options {
	const char *binary;
	const char *ranges;
	const char *perf;
	const char *base;
	const char *name;
	const char *event;
	const char *min_inside;
};

// clang-format off
#define INPUT_OPTIONS(to)                                                                          \
	{"binary", "MODULE", "the program that ran: a path or a build id", .text = &(to).binary},  \
	{"ranges", "FILE", "counted ranges, addresses and branches as text", .text = &(to).ranges},\
	{"perf", "FILE", "a perf.data file", .text = &(to).perf},                                  \
	{"base", "ADDRESS", "subtract this from the addresses of --ranges", .text = &(to).base},   \
	{"name", "FILE", "what --perf calls the binary, if it lacks its build id",                 \
	 .text = &(to).name},                                                                      \
	{"event", "NAME", "use only this event of --perf", .text = &(to).event},                   \
	{"min-inside", "PERCENT", "fail if fewer samples lie in its functions (25)",               \
	 .text = &(to).min_inside}
// clang-format on

typedef ARRAY(struct symd_range) range_array;

/* Zero is empty. */
struct input {
	struct cli *cli;
	const struct input_options *options;
	struct symd_module *module;
	ARRAY(struct symd_segment) code; /* the executable segments */

	struct samples samples; /* in ELF addresses */
	/* What ran: the ranges, or failing any the addresses. Each lies within one function. */
	ARRAY(struct counted_pair) ran;
	range_array functions; /* the symbols that those lie in, by address */
};

void input_clear(struct input *input);

/* Exits on a wrong call. Fails if few of the samples lie in the binary's functions. */
int input_load(struct input *input, struct cli *cli, const struct input_options *options,
	       struct symd_error *err);

#define BATCH_PAIRS 2048

/* Symbolizes `from` and `to` of up to BATCH_PAIRS pairs, in turn. Returns how many it took. */
int input_symbolize(const struct input *input, const struct counted_pair *pairs, size_t count,
		    uint32_t flags, const struct symd_answer **ret, struct symd_error *err);

/* Sorts them and joins those that overlap. False when memory ran out. */
bool ranges_settle(range_array *ranges);

/* A number from 0 to 100, with or without "%", as a share of 1. Exits unless `text` is one. */
double parse_percent(struct cli *cli, const char *option, const char *text);
