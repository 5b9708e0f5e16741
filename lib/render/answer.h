/* Answers as JSON, the same from symctl and over HTTP. */
#pragma once

#include "index/symbolize.h"
#include "index/symbols.h"
#include "render/json.h"
#include "unwind/step.h"

/* Each of these writes one object. */
void json_answer(struct buffer *out, uint64_t address, const struct symd_answer *answer);
void json_matches(struct buffer *out, const char *name, const struct symd_match *matches,
		  size_t count);

/* A physical frame of a stack. What is unknown is NULL or empty. */
struct described_frame {
	uint64_t pc;
	enum symd_found_by found_by;
	const struct symd_answer *answer;
	const char *module;
	const char *problem; /* why the module's file is not used */
	struct bytes build_id;
	bool has_elf_addr;
	uint64_t elf_addr;
};

/* An object for each call that is inlined there, and one for the frame itself. */
void json_described_frame(struct buffer *out, const struct described_frame *site);
/* The members of one of those objects. */
void json_described_call(struct buffer *out, const struct described_frame *site, size_t index);
