/* Writes a part to a descriptor, chunk by chunk. The first failure sticks and is reported by
 * part_writer_finish(), so the calls before it need no checks. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "index/origin.h"

struct wanted;

struct part_writer {
	/* The converter sets `inputs`, and `parent_checksum` for a companion. */
	struct part_header header;
	struct part_origin origin; /* the converter's too, but for the counts of damage */
	struct part_chunk chunks[PART_MAX_CHUNKS];
	struct buffer notes;
	struct buffer wanted;
	uint32_t note_count;
	struct hasher *hasher;
	int fd;
	int failure;
};

/* `fd` is an empty file, and stays the caller's. With -1 nothing is written, and the finished
 * writer tells how the part would rank. */
struct part_writer part_writer_start(int fd, enum part_kind kind, struct bytes build_id);
void part_writer_clear(struct part_writer *writer);

/* Starts a chunk, to which part_writer_append() adds. */
void part_writer_begin(struct part_writer *writer, const char *id);
void part_writer_append(struct part_writer *writer, const void *data, size_t size);
/* Adds a whole chunk. */
void part_writer_add(struct part_writer *writer, const char *id, const void *data, size_t size);
/* Likewise, and fails if the buffer has. */
void part_writer_add_buffer(struct part_writer *writer, const char *id,
			    const struct buffer *buffer);

/* Records something that the answers lack. It must follow from the inputs' contents alone, and so
 * names no path of this machine. Past the first hundred, notes are only counted. */
PRINTF(2) void part_writer_note(struct part_writer *writer, const char *format, ...);
/* A note of damage in one of the part's sources. */
PRINTF(3)
void part_writer_damage(struct part_writer *writer, enum part_source source, const char *format,
			...);
/* Records a file that would add to the part. */
void part_writer_want(struct part_writer *writer, const struct wanted *wanted);

/* `r` is a negative errno. */
void part_writer_fail(struct part_writer *writer, int r);
int part_writer_finish(struct part_writer *writer, struct symd_error *err);
