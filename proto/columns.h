/* From a reply's columns back to rows, which point into the reply. */
#pragma once

#include "index/symbolize.h"
#include "proto/frame.h"

/* A reply's `strings`. Reading one that is not there sets `damaged`. */
struct reply_strings {
	const char *data;
	size_t size;
	bool damaged;
};

static inline struct reply_strings reply_strings_of(ProtobufCBinaryData field)
{
	bool ended = field.len && !field.data[field.len - 1];
	return (struct reply_strings){(const char *)field.data, ended ? field.len : 0, false};
}

/* NULL for offset 0. */
static inline const char *reply_string(struct reply_strings *strings, uint32_t offset)
{
	if (UNLIKELY(offset >= strings->size)) {
		strings->damaged |= offset != 0;
		return NULL;
	}
	return offset ? strings->data + offset : NULL;
}

/* These return false unless the reply is sound, and is for `count` addresses. */

/* Fills `count` answers and `reply->n_functions` frames. */
bool columns_read_answers(const Symd__SymbolizeReply *reply, size_t count,
			  struct symd_answer *answers, struct symd_frame *frames);

/* Fills `reply->n_columns` items and `reply->sources.len` rules, but for rule 0. */
bool columns_read_rules(const Symd__UnwindRulesReply *reply, size_t count,
			struct symd_register_rule *items, struct symd_rule *rules);
