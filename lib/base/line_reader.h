/* Lines of text from a descriptor, a read at a time. A caller that answers all the lines of one
 * read before the next works in lockstep with a peer that waits, and in batches with a file.
 * getline() takes twice as long on 5M addresses, has no limit, and cannot say that it would wait.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define LINE_MAX_SIZE (16 * MIB)

/* How many bytes of `text` lie before its first LF or CR. */
size_t line_length(struct bytes text);

/* A line ends with LF, CRLF or CR. A CR ends it only once the next byte has come, or the end. */
struct line_reader {
	int fd;           /* borrowed */
	const char *name; /* for messages */
	bool splits;      /* give a line past LINE_MAX_SIZE in pieces, rather than fail */
	size_t number;    /* of the line that was last given */
	struct buffer buffer;
	size_t start;    /* of the next line */
	size_t searched; /* no line end lies between `start` and this */
	bool at_end;
};

void line_reader_clear(struct line_reader *reader);

/* Reads once, which ends the lines given so far. Returns 1, or 0 when nothing more is to come. */
int line_reader_fill(struct line_reader *reader, struct symd_error *err);

/* The next whole line that has been read, with its line ending; false when there is none. */
bool line_reader_next_raw(struct line_reader *reader, struct bytes *ret);

/* Likewise, as a string that the caller may change, or NULL. It has no line ending after it, and no
 * byte order mark before it. */
char *line_reader_next(struct line_reader *reader, size_t *ret_length);
