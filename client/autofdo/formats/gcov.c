#include "autofdo/formats/gcov.h"

#include "base/cursor.h"
#include "base/sort.h"

#define MAGIC 0x67636461
#define TAG_SUMMARY 0xa8000000
#define TAG_NAMES 0xaa000000
#define TAG_FUNCTIONS 0xac000000
#define TAG_MODULES 0xae000000
/* The kind of a target. gcc skips it, and knows only those of indirect calls. */
#define TARGET_KIND 7
#define NO_FILE UINT32_MAX
/* A share of all counts, the least count among the hottest that reach it, and how many they are. */
#define CUTOFF_SIZE 20

bool gcov_recognize(struct bytes start)
{
	return start.size >= 4 && load_u32(start.data) == MAGIC;
}

struct gcov_reader {
	struct cursor c;
	uint32_t version;
	struct profile *profile;
	ARRAY(uint32_t) names; /* their numbers in the profile; 0 for an empty one */
};

static struct location read_location(struct cursor *c)
{
	uint32_t key = cursor_u32(c);
	return (struct location){key >> 16, key & UINT16_MAX};
}

static uint32_t name_at(struct gcov_reader *reader, uint64_t index)
{
	uint32_t name = index < reader->names.count ? reader->names.items[index] : 0;
	if (!name)
		cursor_fail(&reader->c);
	return name;
}

/* Returns the count in the section's header. */
static uint32_t enter_section(struct cursor *c, uint32_t tag)
{
	if (cursor_u32(c) != tag)
		cursor_fail(c);
	cursor_u32(c);
	return cursor_u32(c);
}

/* All of it follows from the lines. */
static void skip_summary(struct cursor *c)
{
	if (cursor_u32(c) != TAG_SUMMARY)
		cursor_fail(c);
	cursor_skip(c, 5 * sizeof(uint64_t));
	cursor_skip(c, multiply_saturating(cursor_u64(c), CUTOFF_SIZE));
}

/* Returns the count of what follows them. */
static uint32_t skip_files(struct cursor *c, uint32_t count)
{
	for (; count && !c->overrun; count--)
		cursor_skip(c, cursor_u32(c));
	return cursor_u32(c);
}

static bool read_names(struct gcov_reader *reader)
{
	struct cursor *c = &reader->c;
	bool has_files = reader->version >= GCOV_VERSION_3;
	uint32_t left = enter_section(c, TAG_NAMES);
	for (left = has_files ? skip_files(c, left) : left; left && !c->overrun; left--) {
		struct bytes text = cursor_bytes(c, cursor_u32(c));
		cursor_skip(c, has_files ? sizeof(uint32_t) : 0);
		size_t length = text.size ? strnlen((const char *)text.data, text.size) : 0;
		uint32_t name =
			length ? profile_intern(reader->profile, (const char *)text.data, length)
			       : 0;
		if (!array_push(&reader->names, name))
			return false;
	}
	return true;
}

static uint64_t read_line(struct gcov_reader *reader, struct node *function)
{
	struct cursor *c = &reader->c;
	struct node *line = profile_line(reader->profile, function, read_location(c));
	uint32_t target_count = cursor_u32(c);
	uint64_t count = cursor_u64(c);
	count_add(&line->count, count);
	for (; target_count && !c->overrun; target_count--) {
		cursor_u32(c);
		uint32_t name = name_at(reader, cursor_u64(c));
		count_add(&profile_target(reader->profile, line, name)->count, cursor_u64(c));
	}
	return count;
}

/* From after its name. Returns its total. */
static uint64_t read_body(struct gcov_reader *reader, struct node *function, size_t depth)
{
	struct cursor *c = &reader->c;
	uint32_t line_count = cursor_u32(c);
	uint32_t call_count = cursor_u32(c);
	if (depth > PROFILE_MAX_DEPTH)
		cursor_fail(c);

	uint64_t total = 0;
	for (; line_count && !c->overrun; line_count--)
		count_add(&total, read_line(reader, function));
	for (; call_count && !c->overrun; call_count--) {
		struct location location = read_location(c);
		uint32_t name = name_at(reader, cursor_u32(c));
		struct node *call = profile_call(reader->profile, function, location, name);
		count_add(&total, read_body(reader, call, depth + 1));
	}
	count_add(&function->count, total);
	return total;
}

static void read_functions(struct gcov_reader *reader)
{
	struct cursor *c = &reader->c;
	for (uint32_t left = enter_section(c, TAG_FUNCTIONS); left && !c->overrun; left--) {
		uint64_t head = cursor_u64(c);
		if (reader->version >= GCOV_VERSION_3)
			cursor_u64(c); /* when it first ran */
		struct node *function =
			profile_function(reader->profile, name_at(reader, cursor_u32(c)));
		count_add(&function->head, head);
		read_body(reader, function, 0);
	}
}

static int parse_file(struct profile *profile, struct bytes file, struct symd_error *err)
{
	struct gcov_reader reader = {.c = cursor_over(file, false), .profile = profile};
	cursor_u32(&reader.c);
	uint32_t version = reader.version = cursor_u32(&reader.c);
	cursor_u32(&reader.c);
	if (!reader.c.overrun && version != GCOV_VERSION_2 && version != GCOV_VERSION_3)
		return fail(err, ENOTSUP,
			    "it is a gcov file of version %#x, and only 2 and 3 are supported",
			    version);

	if (version >= GCOV_VERSION_3)
		skip_summary(&reader.c);
	profile->failed |= !read_names(&reader);
	read_functions(&reader);
	free(reader.names.items);
	int r = profile_check(profile, err);
	if (r == 0 && reader.c.overrun)
		return fail(err, EBADMSG, "the gcov profile is damaged or cut short");
	return r;
}

int gcov_read(struct profile *profile, struct line_reader *file, struct symd_error *err)
{
	int r;
	while ((r = line_reader_fill(file, err)) > 0)
		continue;
	if (r == 0 && (r = parse_file(profile, buffer_bytes(&file->buffer), err)) < 0)
		return fail_within(err, r, "%s", file->name);
	return r;
}

static void put_word(struct buffer *out, uint32_t word)
{
	buffer_append(out, &word, sizeof(word));
}

/* gcc's counts are signed. */
static void put_count(struct buffer *out, uint64_t count)
{
	count = MIN(count, INT64_MAX);
	buffer_append(out, &count, sizeof(count));
}

static void put_location(struct buffer *out, struct location location)
{
	put_word(out, location.offset << 16 | MIN(location.discriminator, UINT16_MAX));
}

static void put_section(struct buffer *out, uint32_t tag, uint32_t count)
{
	put_word(out, tag);
	put_word(out, 0); /* its length, which gcc skips */
	put_word(out, count);
}

static uint32_t count_children(const struct node *node, enum node_kind kind)
{
	uint32_t count = 0;
	CHILDREN_FOREACH(child, node)
		count += child->kind == kind;
	return count;
}

typedef ARRAY(uint64_t) count_array;

/* gcc takes from these which count is hot. `counts` are ascending. */
static void put_cutoffs(struct buffer *out, const count_array *counts, uint64_t total)
{
	static const uint32_t millionths[] = {10000,  100000, 200000, 300000, 400000, 500000,
					      600000, 700000, 800000, 900000, 950000, 990000,
					      999000, 999900, 999990, 999999};
	put_count(out, COUNT_OF(millionths));
	uint64_t sum = 0, least = 0, taken = 0;
	for (size_t i = 0; i < COUNT_OF(millionths); i++) {
		double wanted = (double)total * millionths[i] / 1e6;
		for (; taken < counts->count; taken++) {
			uint64_t next = counts->items[counts->count - 1 - taken];
			if ((double)sum >= wanted && next != least)
				break;
			least = next;
			count_add(&sum, next);
		}
		put_word(out, millionths[i]);
		put_count(out, least);
		put_count(out, taken);
	}
}

static bool put_summary(struct buffer *out, const struct profile *profile)
{
	AUTO_FREE count_array counts = {0};
	uint64_t total = 0, highest_head = 0;
	ARRAY_FOREACH(node, &profile->nodes) {
		highest_head = MAX(highest_head, (*node)->head);
		if ((*node)->kind != NODE_LINE)
			continue;
		count_add(&total, (*node)->count);
		if (!array_push(&counts, (*node)->count))
			return false;
	}
	if (!sort_by_key(counts.items, counts.count, sizeof(*counts.items)))
		return false;

	put_word(out, TAG_SUMMARY);
	put_count(out, total);
	put_count(out, counts.count ? *array_last(&counts) : 0);
	put_count(out, highest_head);
	put_count(out, counts.count);
	put_count(out, count_children(&profile->root, NODE_FUNCTION));
	put_cutoffs(out, &counts, total);
	return true;
}

static void put_name(struct buffer *out, const char *name, enum gcov_version version)
{
	put_word(out, (uint32_t)strlen(name) + 1);
	buffer_append_string(out, name, strlen(name));
	if (version >= GCOV_VERSION_3)
		put_word(out, NO_FILE);
}

/* The file's index of a name of the profile. A new name gets the next. */
static uint32_t index_of(struct interner *indexes, uint32_t name)
{
	return intern_record(indexes, &name, sizeof(name));
}

/* Name 0 is empty, since gcc takes it for none. */
static void put_names(struct buffer *out, struct interner *indexes, const struct profile *profile,
		      enum gcov_version version)
{
	index_of(indexes, 0);
	put_name(out, "", version);
	ARRAY_FOREACH(node, &profile->nodes) {
		uint32_t next = indexes->count;
		if (index_of(indexes, (*node)->name) == next)
			put_name(out, node_name(profile, *node), version);
	}
}

static void put_line(struct buffer *out, struct interner *indexes, const struct node *line)
{
	put_word(out, count_children(line, NODE_TARGET));
	put_count(out, line->count);
	CHILDREN_FOREACH(target, line) {
		put_word(out, TARGET_KIND);
		put_count(out, index_of(indexes, target->name));
		put_count(out, target->count);
	}
}

static void put_body(struct buffer *out, struct interner *indexes, const struct node *function)
{
	put_word(out, index_of(indexes, function->name));
	put_word(out, count_children(function, NODE_LINE));
	put_word(out, count_children(function, NODE_CALL));
	CHILDREN_FOREACH(child, function) {
		put_location(out, child->location);
		(child->kind == NODE_LINE ? put_line : put_body)(out, indexes, child);
	}
}

static void put_functions(struct buffer *out, struct interner *indexes,
			  const struct profile *profile, enum gcov_version version)
{
	put_section(out, TAG_FUNCTIONS, count_children(&profile->root, NODE_FUNCTION));
	CHILDREN_FOREACH(function, &profile->root) {
		put_count(out, function->head);
		if (version >= GCOV_VERSION_3)
			put_count(out, 0); /* when it first ran is not known */
		put_body(out, indexes, function);
	}
}

static int put_file(struct buffer *out, const struct profile *profile, enum gcov_version version,
		    struct symd_error *err)
{
	SCOPED(interner) indexes = {0};
	SCOPED(buffer) names = {0};
	SCOPED(buffer) summary = {0};
	put_names(&names, &indexes, profile, version);
	if ((version >= GCOV_VERSION_3 && !put_summary(&summary, profile)) || summary.failed ||
	    names.failed || indexes.data.failed)
		return fail_memory(err, "writing the profile");

	put_word(out, MAGIC);
	put_word(out, version);
	put_word(out, 0);
	buffer_append(out, summary.data, summary.size);
	put_section(out, TAG_NAMES, version >= GCOV_VERSION_3 ? 0 : indexes.count);
	if (version >= GCOV_VERSION_3)
		put_word(out, indexes.count); /* after the files, of which there are none */
	buffer_append(out, names.data, names.size);
	put_functions(out, &indexes, profile, version);
	put_section(out, TAG_MODULES, 0);
	return 0;
}

int gcov_write(const struct profile *profile, enum gcov_version version, struct buffer *out,
	       struct symd_error *err)
{
	/* gcc cuts each name at its first dot, and gcc 12 drops discriminators. Of entries that
	 * then coincide it keeps the last: so add up the former, and end with the hottest of the
	 * latter. */
	SCOPED(profile) cut = {0};
	profile_merge(&cut, &cut.root, &profile->root,
		      &(struct merging){.from = profile,
					.weight = 1,
					.name_ends = ".",
					.joins_copies = version >= GCOV_VERSION_3});
	profile_sort(&cut, BY_OFFSET_HOTTEST_LAST);
	int r = profile_check(&cut, err);
	return r < 0 ? r : put_file(out, &cut, version, err);
}
