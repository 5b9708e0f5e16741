/* A file in which a runtime announces its code, read as it grows. */
#pragma once

#include "base/cursor.h"
#include "base/io.h"
#include "libsymd/jit/jit.h"

struct jit_feed {
	int fd;
	char *name;
	struct file_identity identity;
	uint64_t offset;      /* in the file, of the end of `unread` */
	struct buffer unread; /* from `taken` on */
	size_t taken;
	/* Takes one record from the cursor and returns 1; or returns 0 if that is not all there.
	 * With a record that is later than `until_ns`, it returns FEED_AHEAD. NULL until the format
	 * shows. */
	int (*take)(struct jit_feed *feed, struct symd_jit *jit, struct cursor *c,
		    uint64_t until_ns, struct symd_error *err);

	/* For jitdump. */
	bool big_endian;
	bool from_v8;
	bool has_clock;
	struct buffer debug_info; /* the last such record, which comes before its code's */
	ARRAY(struct symd_jit_line) lines;
};

#define FEED_AHEAD 2

#define JITDUMP_MAGIC 0x4a695444

/* It sets `take` for the records that follow. */
int jitdump_take_header(struct jit_feed *feed, struct symd_jit *jit, struct cursor *c,
			uint64_t until_ns, struct symd_error *err);
