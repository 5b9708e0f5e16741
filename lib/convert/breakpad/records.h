/* The records of a symbol file, a line each:
 *
 *   FILE number path
 *   INLINE_ORIGIN number name
 *   FUNC [m] address size parameter_size name
 *   INLINE depth call_line call_file origin address size [address size]...
 *   address size line file
 *   PUBLIC [m] address parameter_size name
 *   STACK CFI INIT address size rules
 *   STACK CFI address rules
 *
 * Addresses and sizes are hex, and other numbers decimal. */
#pragma once

#include "convert/builders/symbol_list.h"
#include "convert/elf/image.h"
#include "index/writer.h"

enum record_kind {
	RECORD_OTHER, /* of no use here, or damaged */
	RECORD_FILE,
	RECORD_ORIGIN,
	RECORD_FUNC,
	RECORD_INLINE,
	RECORD_LINE,
	RECORD_PUBLIC,
	RECORD_CFI_INIT,
	RECORD_CFI,
};

#define RECORD_BIT(kind) (1U << (kind))

/* Each kind sets those that it has. An INLINE leaves its ranges in `rest`. */
struct record {
	enum record_kind kind;
	uint64_t start; /* an ELF address */
	uint64_t end;
	uint32_t number; /* of a FILE or an origin, also where an INLINE names that */
	uint32_t depth;
	uint32_t line;
	uint32_t file;
	struct bytes rest;
};

struct record_reader {
	struct bytes file; /* up to a second module, once that has been met */
	struct bytes rest;
	const uint8_t *header; /* what lies before it need not be records */
	uint64_t base;
	const uint8_t *line_start;
	uint64_t damage_count;
	const uint8_t *first_damage;
};

/* `layout` is the file that tells the module's base, and may be `image` itself. */
struct record_reader record_reader_start(const struct image *image, const struct image *layout);

/* Divides a file that `whole` has read to its end among at most `limit` readers, and returns their
 * number. Each after the first starts with a FUNC. */
size_t record_reader_split(const struct record_reader *whole, struct record_reader *shares,
			   size_t limit);

/* The next record of one of `kinds`, or false at the end. A FUNC or an INIT that is damaged comes
 * with an empty range, so that what follows it is not taken for the one before's. */
bool record_next(struct record_reader *reader, uint32_t kinds, struct record *ret);
/* Takes "address size" from `text`. */
bool record_take_range(const struct record_reader *reader, struct bytes *text, struct record *ret);

/* Counts the last record as damaged. */
void record_reject(struct record_reader *reader);
void record_add_damage(struct record_reader *whole, const struct record_reader *share);
void record_note_damage(const struct record_reader *reader, enum part_source source,
			struct part_writer *writer);

/* False for what dump_syms writes when it has no name. */
bool record_is_name(struct bytes text);
/* Whether it has one of `names`, which end with NULL, after glibc's underscores and "GI_". */
bool is_libc_function(const struct symbol *symbol, const char *const *names);
/* The CFI of clone() stops before its system call, and starts again in the new thread. Gives that
 * one of the sorted `frames`; or NULL, as for any other symbol. */
const struct span *find_thread_start(const struct symbol *symbol, const span_array *frames);

/* Adds the FUNC and PUBLIC records to `list`, and fills `frames` with the INIT records by address,
 * each with its offset in the file. False when memory ran out. */
bool record_list(struct record_reader *reader, struct symbol_list *list, span_array *frames);
