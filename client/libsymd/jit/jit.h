/* What lies behind `struct symd_jit`. jit.c keeps the table, and jit_feed.c reads files into it. */
#pragma once

#include "base/cursor.h"
#include "libsymd/jit/jit_unwind.h"
#include "libsymd/jit/range_map.h"
#include "libsymd/modules/result.h"

struct symd_jit {
	struct range_map ranges; /* of struct jit_entry */
	ARRAY(struct jit_feed *) feeds;
	struct jit_records records;
};

DEFINE_OWNED(symd_jit, symd_jit_free);

/* Like symd_jit_add(). `record` is one of the table's, or NULL. */
int jit_add_code(struct symd_jit *jit, const struct symd_jit_symbol *symbol,
		 const struct jit_record *record, struct symd_error *err);

/* Replaces `answer` if a symbol covers the address, with copies in the result's arena. `flags` are
 * enum symd_address_flag. False when memory ran out. */
bool jit_answer(const struct symd_jit *jit, uint64_t runtime_addr, uint32_t flags,
		struct symd_result *result, struct symd_answer *answer);

/* A file in which a runtime announces its code, read as it grows. */
struct jit_feed {
	int fd; /* negative if it is opened by its name for each read */
	bool has_failed;
	char *name;
	dev_t device;
	ino_t inode;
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
	bool reads_ahead; /* it takes the unwinding records, and changes no symbol */
	uint32_t machine;
	/* Of the last such records, which come before their code's. */
	struct buffer debug_info;
	struct buffer eh_frame;
	ARRAY(struct symd_jit_line) lines;
};

void jit_feed_free(struct jit_feed *feed);

#define FEED_AHEAD 2
#define JITDUMP_MAGIC 0x4a695444

/* It sets `take` for the records that follow. */
int jitdump_take_header(struct jit_feed *feed, struct symd_jit *jit, struct cursor *c,
			uint64_t until_ns, struct symd_error *err);
