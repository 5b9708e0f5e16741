/* Profiles as files, in either format. */
#pragma once

#include "autofdo/formats/profile.h"
#include "cli/options.h"

enum profile_format {
	FORMAT_LLVM,
	FORMAT_GCOV,
};

struct output_options {
	const char *path; /* or NULL */
	int format;       /* enum profile_format */
};

// clang-format off
#define OUTPUT_OPTIONS(to)                                                                         \
	{"output", "FILE", "write the profile here", .letter = 'o', .text = &(to).path},           \
	{"format", "llvm|gcov", "for clang (the default) or for gcc", .choice = &(to).format}
// clang-format on

/* Adds the file at `path`, or standard input for "-". Its contents tell its format. */
int profile_load(struct profile *profile, const char *path, struct symd_error *err);

/* The file is not touched until the profile is ready to be written. */
int profile_save(struct cli *cli, struct profile *profile, const struct output_options *options,
		 struct symd_error *err);
