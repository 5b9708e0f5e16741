/* pprof's profile.proto, a field at a time. Since a message's fields may come in any order, a
 * profile can be added to without decoding all of it, and keeps the fields that we do not know.
 * protobuf-c takes 10 times as long and 3.7 times the memory to pass on 500,000 samples. */
#pragma once

#include "model/model.h"

#include "base/cursor.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/intern.h"

#define PPROF_MAX_SIZE (1024 * MIB)

/* The numbers of each message's fields. */
enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_DURATION_NS = 10,
	PROFILE_DEFAULT_SAMPLE_TYPE = 14,

	VALUE_TYPE_TYPE = 1,
	VALUE_TYPE_UNIT,

	SAMPLE_LOCATION_IDS = 1,
	SAMPLE_VALUES,
	SAMPLE_LABEL,

	LABEL_KEY = 1,
	LABEL_STRING,
	LABEL_NUMBER,

	LOCATION_ID = 1,
	LOCATION_MAPPING_ID,
	LOCATION_ADDRESS,
	LOCATION_LINE,

	LINE_FUNCTION_ID = 1,
	LINE_LINE,
	LINE_COLUMN,

	PPROF_FUNCTION_ID = 1,
	PPROF_FUNCTION_NAME,
	PPROF_FUNCTION_SYSTEM_NAME,
	PPROF_FUNCTION_FILE,
	PPROF_FUNCTION_START_LINE,

	MAPPING_ID = 1,
	MAPPING_START,
	MAPPING_LIMIT,
	MAPPING_FILE_OFFSET,
	MAPPING_FILE,
	MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS,
	MAPPING_HAS_FILES,
	MAPPING_HAS_LINES,
	MAPPING_HAS_INLINES,
};

/* ---- Reading ---- */

struct pprof_field {
	uint64_t number;
	uint64_t value;     /* of an integer; otherwise 0 */
	struct bytes body;  /* of a string or message; otherwise empty */
	struct bytes whole; /* as it was encoded */
};

/* False at the end, and on damage, which sets `c->overrun`. */
bool pprof_next_field(struct cursor *c, struct pprof_field *ret);

/* Reads all of `fd`, and inflates it if it is gzip. Fails with E2BIG past PPROF_MAX_SIZE. */
int pprof_read(int fd, const char *name, struct buffer *out, struct symd_error *err);

/* ---- Writing ---- */

void pprof_put_varint(struct buffer *out, uint64_t value);
/* Writes nothing for 0. */
void pprof_put_number(struct buffer *out, unsigned field, uint64_t value);
/* Moves the contents of `message` into a field, and passes on its failure. */
void pprof_put_message(struct buffer *out, unsigned field, struct buffer *message);
/* Likewise, with the fields of `old` before them. */
void pprof_put_extended(struct buffer *out, unsigned field, struct bytes old,
			struct buffer *message);

/* New strings and functions are written to `out` as they are first used. When adding to a profile,
 * set the counts past what it has. */
struct pprof_writer {
	struct buffer out;
	uint64_t string_count;
	uint64_t last_function_id;
	struct interner texts;
	struct int_map strings;
	struct int_map functions;
};

void pprof_writer_clear(struct pprof_writer *writer);

/* The index of `text`, which may be NULL. Bytes that are not UTF-8 become U+FFFD. */
uint64_t pprof_string(struct pprof_writer *writer, const char *text);
/* Appends a line to a location. `linkage_name` is NULL if it is not known. */
void pprof_put_line(struct pprof_writer *writer, struct buffer *location,
		    const struct symd_frame *frame, const char *linkage_name);
/* Appends the flags that say how far a mapping is symbolized. */
void pprof_put_symbolized(struct buffer *mapping, bool has_lines);

/* Appends the profile, gzipped. */
int pprof_finish(struct pprof_writer *writer, struct buffer *out, struct symd_error *err);
