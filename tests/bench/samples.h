/* The stack samples of one x86-64 process, in the file that targets/unwinding.py writes. */
#pragma once

#include <elfutils/libdw.h>

#include "driver.h"

#define SAMPLE_BATCH 256

struct profile {
	struct symd *symd;
	struct symd_result *result;
	struct symd_space *space;
	struct symd_sample *samples;
	size_t count;
};

/* `flags` are enum symd_flag. */
struct profile profile_open(uint32_t flags, const char *path);

/* Unwinds the SAMPLE_BATCH samples from `first` on, and returns how many frames they have. */
size_t profile_unwind_batch(const struct profile *profile, size_t first);

/* A file's .eh_frame, as libdw reads it. */
struct peer_module {
	Elf *elf;
	Dwarf_CFI *cfi;
};

struct peer_module peer_module_open(const char *path);
