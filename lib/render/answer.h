/* Answers as JSON, the same from symctl and over HTTP. */
#pragma once

#include "index/find.h"
#include "index/symbolize.h"
#include "render/json.h"

/* The frame's members, into an object that is open. */
void json_frame_members(struct buffer *out, const struct frame *frame);

/* Each of these writes one object. */
void json_answer(struct buffer *out, uint64_t address, const struct answer *answer);
void json_matches(struct buffer *out, const char *name, const struct match *matches, size_t count);
