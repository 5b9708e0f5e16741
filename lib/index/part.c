#include "index/part.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "index/wanted.h"

/* `contents` is the kind's member of the union in struct part; they all share one address. */
static const struct part_type {
	const char *name;      /* also its file's */
	enum part_kind parent; /* the kind that a companion belongs to; any other is its own */
	/* Takes constant time. `contents` then points into the container's mapping. */
	void (*open)(void *contents, struct part_reader *reader);
	int (*validate)(const void *contents, struct symd_error *err);
	/* Where the part keeps the length of its main table, whose first record is no item. */
	size_t count_offset;
} part_types[PART_KIND_COUNT] = {
	[PART_SYMBOLS] = {"symbols", PART_SYMBOLS, symbols_part_open, symbols_part_validate,
			  offsetof(struct part, symbols.symbols.count)},
	[PART_LINES] = {"lines", PART_LINES, lines_part_open, lines_part_validate,
			offsetof(struct part, lines.map.row_count)},
	[PART_UNWIND] = {"unwind", PART_UNWIND, unwind_part_open, unwind_part_validate,
			 offsetof(struct part, unwind.map.row_count)},
	[PART_DEMANGLED_SYMBOLS] = {"demangled-symbols", PART_SYMBOLS, demangled_part_open,
				    demangled_part_validate,
				    offsetof(struct part, demangled.names.count)},
	[PART_DEMANGLED_LINES] = {"demangled-lines", PART_LINES, demangled_part_open,
				  demangled_part_validate,
				  offsetof(struct part, demangled.names.count)},
	[PART_SHORT_SYMBOLS] = {"short-symbols", PART_SYMBOLS, demangled_part_open,
				demangled_part_validate,
				offsetof(struct part, demangled.names.count)},
	[PART_SHORT_LINES] = {"short-lines", PART_LINES, demangled_part_open,
			      demangled_part_validate,
			      offsetof(struct part, demangled.names.count)},
	[PART_CALLS] = {"calls", PART_CALLS, calls_part_open, calls_part_validate,
			offsetof(struct part, calls.count)},
	[PART_CALL_SITES] = {"call-sites", PART_CALL_SITES, call_sites_part_open,
			     call_sites_part_validate,
			     offsetof(struct part, call_sites.calls.count)},
};

const char *part_kind_name(enum part_kind kind)
{
	return part_types[kind].name;
}

enum part_kind part_kind_parent(enum part_kind kind)
{
	return part_types[kind].parent;
}

enum part_kind part_kind_named(const char *name)
{
	enum part_kind kind = 0;
	while (kind < PART_KIND_COUNT && strcmp(name, part_kind_name(kind)) != 0)
		kind++;
	return kind;
}

static int map_file(int fd, struct bytes *ret, struct symd_error *err)
{
	struct stat st;
	if (fstat(fd, &st) < 0)
		return fail_errno(err, "cannot read the part");
	if (st.st_size == 0)
		return fail(err, EBADMSG, "the part is empty");

	void *data = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_SHARED, fd, 0);
	if (data == MAP_FAILED)
		return fail_errno(err, "cannot map the part");
	*ret = bytes_of(data, (size_t)st.st_size);
	return 0;
}

static bool note_has(struct bytes note, const char *words)
{
	return note.data && memmem(note.data, note.size, words, strlen(words));
}

/* For a part without an origin, only its notes can tell. Most of them are of damage, unless files
 * are missing. */
static uint64_t count_noted_damage(const struct part *part)
{
	uint64_t count = 0;
	struct cursor c = cursor_over(part_notes(part), false);
	for (const uint8_t *end; cursor_left(&c) && (end = memchr(c.at, '\n', cursor_left(&c)));) {
		struct bytes note = cursor_bytes(&c, (size_t)(end - c.at) + 1);
		bool is_limit = note_has(note, "to unwind from") || note_has(note, "be walked");
		bool may_be_lack = part->header->kind == PART_LINES && part->header->wanted_count;
		count += may_be_lack ? note_has(note, "damaged") : !is_limit;
	}
	return count;
}

static void read_origin(struct part *part)
{
	struct bytes origin = container_chunk(&part->container, CHUNK_ORIGIN);
	if (origin.size >= sizeof(part->origin))
		memcpy(&part->origin, origin.data, sizeof(part->origin));
	else
		part->origin.grades[SOURCE_MAIN].damage_count = count_noted_damage(part);
	part->rank = rank_of(part->header, part->container.chunks, &part->origin);
}

static int open_chunks(struct part *part, struct symd_error *err)
{
	int r = container_open(&part->container, part->file, err);
	if (r < 0)
		return r;

	*part->header = *part->container.header;
	part->build_id = container_chunk(&part->container, CHUNK_BUILD_ID);
	if (part->build_id.size == 0 || part->build_id.size > BUILD_ID_MAX_SIZE)
		return fail_damaged(err, CHUNK_BUILD_ID, "it is missing or too long");

	struct part_reader reader = {.container = &part->container, .err = err};
	part_types[part->header->kind].open(&part->symbols, &reader);
	read_origin(part);
	return reader.failure;
}

int part_open(int fd, struct part **ret, struct symd_error *err)
{
	OWNED(part) part = calloc(1, sizeof(*part));
	if (!part)
		return fail_memory(err, "opening a part");
	atomic_init(&part->references, 1);

	int r = map_file(fd, &part->file, err);
	if (r >= 0)
		r = open_chunks(part, err);
	if (r < 0)
		return r;

	*ret = MOVE(part);
	return 0;
}

static int validate_wanted(const struct part *part, struct symd_error *err)
{
	struct cursor c = part_wanted(part);
	uint64_t count = 0;
	for (struct wanted wanted; wanted_decode(&c, &wanted);)
		count++;
	if (c.overrun || count != part->header->wanted_count)
		return fail_damaged(err, CHUNK_WANTED, "it does not hold the stated files");
	return 0;
}

int part_validate(const struct part *part, struct symd_error *err)
{
	int r = container_verify(&part->container, err);
	if (r >= 0)
		r = validate_wanted(part, err);
	return r < 0 ? r : part_types[part->header->kind].validate(&part->symbols, err);
}

struct part *part_ref(struct part *part)
{
	if (part)
		atomic_fetch_add_explicit(&part->references, 1, memory_order_relaxed);
	return part;
}

void part_unref(struct part *part)
{
	if (!part || atomic_fetch_sub_explicit(&part->references, 1, memory_order_acq_rel) > 1)
		return;
	if (part->file.data)
		munmap((void *)part->file.data, part->file.size);
	free(part);
}

uint64_t part_item_count(const struct part *part)
{
	uint32_t record_count =
		load_u32((const char *)part + part_types[part->header->kind].count_offset);
	return record_count ? record_count - 1 : 0;
}

struct bytes part_notes(const struct part *part)
{
	return container_chunk(&part->container, CHUNK_NOTES);
}

struct cursor part_wanted(const struct part *part)
{
	return cursor_over(container_chunk(&part->container, CHUNK_WANTED), false);
}

bool part_is_damaged(const struct part *part)
{
	return part->origin.grades[SOURCE_MAIN].damage_count ||
	       part->origin.grades[SOURCE_OTHER].damage_count;
}

bool part_improves_on(const struct part *part, const struct part *old)
{
	return !old || part->header->parent_checksum != old->header->parent_checksum ||
	       rank_improves_on(&part->rank, &old->rank);
}

bool part_is_final(const struct part *part)
{
	return part->header->wanted_count == 0 && part->header->revision >= CONVERTER_REVISION &&
	       !part_is_damaged(part);
}

bool part_accompanies(const struct part *companion, const struct part *parent)
{
	return companion && parent && companion->header->kind != parent->header->kind &&
	       part_kind_parent(companion->header->kind) == parent->header->kind &&
	       companion->header->parent_checksum == parent->header->checksum;
}

const char *part_input_name(uint32_t input)
{
	static const char *const names[] = {
		"binary",
		"symtab",
		"dynsym",
		"dwarf",
		"eh_frame",
		"debug_frame",
		"dwz",
		"split-dwarf",
		"minidebuginfo",
		"gopclntab",
		"symtab-globals",
		"breakpad-symbols",
		"breakpad-lines",
		"breakpad-cfi",
	};
	unsigned bit = bit_width(input) - 1;
	return bit < COUNT_OF(names) ? names[bit] : NULL;
}
