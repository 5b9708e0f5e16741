/* What the files of the perf.data reader share. The format is specified in Linux's
 * tools/perf/Documentation/perf.data-file-format.txt and in <linux/perf_event.h>. */
#pragma once

#include <zstd.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"
#include "base/hash.h"
#include "perf/reader/perf_join.h"

#define BUILD_ID_ROOM 20

/* Records that perf itself writes. */
enum {
	PERF_RECORD_HEADER_ATTR = 64,
	PERF_RECORD_HEADER_TRACING_DATA = 66,
	PERF_RECORD_HEADER_BUILD_ID = 67,
	PERF_RECORD_FINISHED_ROUND = 68,
	PERF_RECORD_AUXTRACE = 71,
	PERF_RECORD_EVENT_UPDATE = 78,
	PERF_RECORD_HEADER_FEATURE = 80,
	PERF_RECORD_COMPRESSED = 81,
	PERF_RECORD_COMPRESSED2 = 83,
};

/* Bytes of which the first `taken` are done with. */
struct perf_window {
	struct buffer bytes;
	size_t taken;
};

struct perf_queued {
	uint64_t time_ns;
	const struct perf_record *record;
};

/* The file that was mapped last from some path. */
struct perf_last_file {
	uint64_t time_ns;
	uint64_t inode;
	uint64_t inode_generation;
};

struct perf_data {
	int fd;
	const char *name;
	struct perf_facts facts;
	bool out_of_memory;       /* sticks, and is checked after the header and each record */
	struct arena header;      /* the strings of the facts */
	struct int_map event_ids; /* a sample's id + 1 to its event's index */
	struct int_map build_ids; /* the hash of a path to a position + 1 in `id_list` */
	ARRAY(struct bytes) id_list;
	struct int_map last_counts; /* the hash of a counter to its last value */

	/* See perf_replaced.c. */
	struct int_map untouched; /* hashes of the files that are known to be */
	uint64_t unscanned_start; /* of the records; 0 in a pipe, and once they are scanned */
	struct int_map last_file_positions; /* the hash of a device and a path to a position + 1 */
	ARRAY(struct perf_last_file) last_files;
	uint64_t last_seen_ns; /* the time of the last mapping or exit */

	uint64_t end; /* of the records; UINT64_MAX if only the end of the input says */
	struct perf_window input;
	uint64_t to_skip; /* of the input: data that follows a record */
	ZSTD_DStream *inflater;
	ZSTD_inBuffer deflated; /* within `input` */
	bool inflater_has_more;
	struct perf_window inflated;

	/* See perf_data.c. */
	struct arena rounds[2];
	unsigned round;
	uint64_t latest_ns;
	uint64_t settled_ns;
	ARRAY(struct perf_queued) queue;
	size_t ready;              /* how many of those have gone to the joiner */
	struct perf_joiner joiner; /* whose due records are given out */
	size_t given;
	bool at_end;
};

#define fail_damaged(data, err, what)                                                              \
	fail(err, EBADMSG, "%s is damaged before byte %ju: %s", (data)->name,                      \
	     (uintmax_t)(data)->facts.position, what)

/* ---- perf_header.c ---- */

/* Leaves `fd` at the first record. */
int perf_read_header(struct perf_data *data, struct symd_error *err);
/* Takes a record by which a pipe gives what a file has in its header; ignores any other. */
int perf_take_header_record(struct perf_data *data, const struct perf_event_header *header,
			    struct cursor *body, struct symd_error *err);
struct bytes perf_build_id_of(const struct perf_data *data, const char *path);

/* ---- perf_decode.c ---- */

/* Adds a record of the kernel's to the queue, unless it is of no interest. */
int perf_decode(struct perf_data *data, const struct perf_event_header *header, struct cursor *body,
		struct symd_error *err);
/* Only decodes it, into `arena`. False if it is damaged or of no interest. */
bool perf_peek(struct perf_data *data, const struct perf_event_header *header, struct cursor body,
	       struct arena *arena, struct perf_record *ret);

/* ---- perf_replaced.c ---- */

/* Whether the file of a mapping was replaced while perf was recording, as far as can be told. */
bool perf_was_replaced(struct perf_data *data, const struct perf_record *record);
