/* Hashes that tell apart files with one build id (docs/format.md). The indexer stores them, and a
 * client of a server compares them with its own file's. */
#pragma once

#include "elf/header.h"

/* Every new file pays for these hashes, so larger code is sampled, evenly. Another layout moves
 * nearly every byte, and a patch that misses the samples moves no symbol or line. */
#define MOST_CODE_BYTES (2 * MIB)
#define CODE_SAMPLE_COUNT 32
#define CODE_SAMPLE_BYTES (4 * KIB)

#define REWRITE_NOTE ".note.bolt_info"

uint64_t code_hash_mix(uint64_t hash, uint64_t a, uint64_t b);
/* Of all of `bytes`, or of samples if they are more than `most`. */
uint64_t code_hash_samples(struct bytes bytes, size_t most);

bool section_is_code(const Elf64_Shdr *section);
/* The section's share of the layout's hash, which is a sum; 0 for most sections. */
uint64_t code_hash_place(const Elf64_Shdr *section, const char *name, unsigned file_type);

/* Each is 0 if the file cannot tell. */
struct code_hashes {
	uint64_t contents; /* of the executable sections; its lowest bit says that it is of samples
			    */
	uint64_t layout;
	uint64_t rewrite;
};

/* For a linked file that is read piece by piece. A damaged one gives zeros. */
struct code_hashes elf_hash_code(const struct elf_file *elf);
