/* The report of `symctl core` and `symctl stack`: every thread of a snapshot. */
#pragma once

#include "cli/options.h"

DEFINE_OWNED(symd_snapshot, symd_snapshot_free);

struct report_options {
	bool json;
	bool mangled;
	bool no_lines;
	const char *max_frames;
	const char *output;
	uint32_t frame_limit; /* set by report_begin() */
};

/* Entries for a command's table of options. */
#define REPORT_OPTIONS(options)                                                                    \
	{"json", NULL, "print one JSON object", .flag = &(options)->json},                         \
		{"no-demangle", NULL, "leave C++ and Rust names as they are linked",               \
		 .flag = &(options)->mangled},                                                     \
		{"no-lines", NULL, "give symbols only, without reading DWARF",                     \
		 .flag = &(options)->no_lines},                                                    \
		{"max-frames", "N", "follow a stack for N frames at most (1024)",                  \
		 .text = &(options)->max_frames},                                                  \
	{                                                                                          \
		"output", "FILE", "write the report to FILE", 'o', .text = &(options)->output      \
	}

/* A whole number from 1 to `most`; anything else is a wrong call. */
uint32_t report_parse_number(struct cli *cli, const char *what, const char *text, uint32_t most);

/* Checks the options and connects. */
int report_begin(struct cli *cli, struct report_options *options, struct symd_error *err);
int report_print(struct cli *cli, const struct report_options *options,
		 const struct symd_snapshot *snapshot, struct symd_error *err);
