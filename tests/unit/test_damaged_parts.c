/* A part is outside input: validation names what is wrong with it, and one that passes is safe. */
#include "own_parts.h"

#include "base/io.h"
#include "index/symbolize.h"

struct originals {
	int files[PART_LINES + 1];
	struct part *parts[PART_LINES + 1];
};

static int convert_self(void **state)
{
	struct originals *originals = *state = calloc(1, sizeof(*originals));
	for (enum part_kind kind = PART_SYMBOLS; kind <= PART_LINES; kind++) {
		originals->files[kind] = own_part_file(kind, 2);
		originals->parts[kind] = part_from_file(dup(originals->files[kind]));
	}
	return 0;
}

static int release(void **state)
{
	AUTO_FREE struct originals *originals = *state;
	for (enum part_kind kind = PART_SYMBOLS; kind <= PART_LINES; kind++) {
		close(originals->files[kind]);
		part_unref(originals->parts[kind]);
	}
	return 0;
}

static int try_part(int fd, struct part **ret, struct symd_error *err)
{
	int r = part_open(fd, ret, err);
	close(fd);
	return r < 0 ? r : part_validate(*ret, err);
}

static void assert_refused(int fd, int code, const char *cause)
{
	OWNED(part) part = NULL;
	struct symd_error err;
	assert_int_equal(try_part(fd, &part, &err), -code);
	assert_contains(err.message, cause);
}

static size_t chunk_offset(const struct part *part, const char *id)
{
	return id ? container_chunk(&part->container, id).data - part->file.data : 0;
}

/* Every table starts with its count, so a count of 1 leaves others pointing past its end. */
static void each_damaged_field_gets_its_message(void **state)
{
	static const struct damage {
		enum part_kind kind;
		const char *chunk; /* NULL for the header */
		size_t offset;
		uint32_t value;
		const char *cause;
	} damages[] = {
		{PART_LINES, NULL, offsetof(struct part_header, magic), 0, "not a symd part"},
		{PART_LINES, NULL, offsetof(struct part_header, kind), 99,
		 "unknown kind of part 99"},
		{PART_LINES, NULL, offsetof(struct part_header, size), 64, "bytes instead of 64"},
		{PART_LINES, NULL, offsetof(struct part_header, chunk_count), 65,
		 "the chunk table"},
		{PART_LINES, NULL, offsetof(struct part_header, wanted_count), 1,
		 "the stated files"},
		{PART_LINES, CHUNK_LINE_MAP, 0, 1 << 30, "its counts exceed its size"},
		{PART_LINES, CHUNK_LINE_MAP, 12, 9, "its buckets are too large"},
		{PART_LINES, CHUNK_LINE_MAP, 16, 1, "its regions do not tile"},
		{PART_LINES, CHUNK_LINE_ROWS, 0, 1, "does not match the map"},
		{PART_LINES, CHUNK_LINE_ROWS, 0, 1 << 30, "record count exceeds its size"},
		{PART_LINES, CHUNK_LINE_ROWS, 4, 58, "a field is too wide"},
		{PART_LINES, CHUNK_SCOPES, 0, 1, "a row refers to what does not exist"},
		{PART_LINES, CHUNK_FUNCTIONS, 0, 1, "a scope refers to what does not exist"},
		{PART_LINES, CHUNK_SCOPES, 16, 1, "depth does not follow"},
		{PART_LINES, CHUNK_PATHS, 0, 'x', "start and end with a NUL"},
		{PART_SYMBOLS, CHUNK_SYMBOLS, 0, 1, "a row's symbol does not exist"},
		{PART_SYMBOLS, CHUNK_NAME_ORDER, 0, 1, "a bucket lies outside the list"},
		{PART_SYMBOLS, CHUNK_SECTIONS, offsetof(struct section, name), 1 << 30,
		 "outside the strings"},
	};
	const struct originals *originals = *state;
	for (const struct damage *damage = damages; damage < damages + COUNT_OF(damages);
	     damage++) {
		SCOPED(mapped_file) copy = mapped_file_open(originals->files[damage->kind]);
		size_t offset = chunk_offset(originals->parts[damage->kind], damage->chunk) +
				damage->offset;
		memcpy(copy.data + offset, &damage->value, sizeof(damage->value));
		assert_refused(resealed_file(&copy), EBADMSG, damage->cause);
	}
}

static void a_later_format_is_told_from_damage(void **state)
{
	const struct originals *originals = *state;
	SCOPED(mapped_file) copy = mapped_file_open(originals->files[PART_SYMBOLS]);
	copy.data[offsetof(struct part_header, format)]++;
	assert_refused(resealed_file(&copy), EPROTONOSUPPORT, "has format 2");
}

static void a_changed_name_fails_the_checksum(void **state)
{
	const struct originals *originals = *state;
	SCOPED(mapped_file) copy = mapped_file_open(originals->files[PART_SYMBOLS]);
	copy.data[chunk_offset(originals->parts[PART_SYMBOLS], CHUNK_STRINGS) + 2] ^= 1;
	int fd = scratch_file();
	assert_int_equal(write_all(fd, copy.data, copy.size), 0);
	assert_refused(fd, EBADMSG, "checksum");
}

static void assert_inside(const struct symd_module *index, const char *string)
{
	bool inside = !string;
	for (enum part_kind kind = PART_SYMBOLS; string && kind <= PART_LINES; kind++) {
		struct bytes file = index->parts[kind]->file;
		inside |= bytes_hold(file, (uintptr_t)string - (uintptr_t)file.data, 1) &&
			  bytes_string_at(file, (uintptr_t)string - (uintptr_t)file.data);
	}
	assert_true(inside);
}

static void look_everywhere(struct symd_module *index, uint64_t *random)
{
	struct symd_address queries[200];
	SCOPED(answers) out = {0};
	AUTO_FREE match_array matches = {0};
	for (size_t i = 0; i < COUNT_OF(queries); i++)
		queries[i] = (struct symd_address){index, random_below(random, 256 * KIB),
						   (uint32_t)i % 8};
	assert_int_equal(index_symbolize(queries, COUNT_OF(queries), 0, &out, NULL), 0);
	assert_true(symbols_find(&index->parts[PART_SYMBOLS]->symbols, bytes_of("main", 4), 0,
				 &matches));

	ARRAY_FOREACH(answer, &out.answers)
		assert_inside(index, answer->symbol_name);
	ARRAY_FOREACH(frame, &out.frames) {
		assert_inside(index, frame->function);
		assert_inside(index, frame->file);
	}
}

static void whatever_passes_validation_is_safe_to_look_into(void **state)
{
	const struct originals *originals = *state;
	unsigned passed = 0;
	for (uint64_t seed = 0; seed < 400; seed++) {
		uint64_t random = seed;
		enum part_kind kind = seed % 2 ? PART_LINES : PART_SYMBOLS;
		const struct part *original = originals->parts[kind];
		const struct part_chunk *chunk =
			&original->container
				 .chunks[random_below(&random, original->header->chunk_count)];
		SCOPED(mapped_file) copy = mapped_file_open(originals->files[kind]);
		uint64_t reach = seed % 3 ? chunk->size : MIN(chunk->size, 32);
		for (unsigned i = 0; i < 3 && reach; i++)
			copy.data[chunk->offset + random_below(&random, reach)] =
				(uint8_t)random_next(&random);

		OWNED(part) part = NULL;
		if (try_part(resealed_file(&copy), &part, NULL) < 0)
			continue;
		struct symd_module index = {
			.parts = {originals->parts[PART_SYMBOLS], originals->parts[PART_LINES]}};
		index.parts[kind] = part;
		look_everywhere(&index, &random);
		passed++;
	}
	assert_in_range(passed, 50, 380);
}

static void a_part_has_the_same_bytes_on_any_number_of_threads(void **state)
{
	const struct originals *originals = *state;
	for (unsigned threads = 1; threads < 9; threads += 3) {
		OWNED(part) part = part_from_file(own_part_file(PART_LINES, threads));
		assert_true(bytes_equal(part->file, originals->parts[PART_LINES]->file));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_damaged_field_gets_its_message),
		cmocka_unit_test(a_later_format_is_told_from_damage),
		cmocka_unit_test(a_changed_name_fails_the_checksum),
		cmocka_unit_test(whatever_passes_validation_is_safe_to_look_into),
		cmocka_unit_test(a_part_has_the_same_bytes_on_any_number_of_threads),
	};
	return cmocka_run_group_tests(tests, convert_self, release);
}
