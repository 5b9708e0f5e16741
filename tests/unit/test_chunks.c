/* The two structures that every part is made of: address maps and bit-packed tables. */
#include "testing.h"

#include "index/address_map.h"
#include "index/table.h"

#define ROW_COUNT 600

static struct mapped_file finish(struct part_writer *writer, struct container *container)
{
	struct symd_error err;
	assert_ok(part_writer_finish(writer, &err), &err);
	struct mapped_file file = mapped_file_open(writer->fd);
	assert_ok(container_open(container, bytes_of(file.data, file.size), &err), &err);
	assert_ok(container_verify(container, &err), &err);
	return file;
}

static void assert_row(const struct address_map *map, const uint64_t *starts, size_t row,
		       uint64_t address)
{
	struct address_probe probe = address_map_begin(map, address);
	uint64_t start;
	uint64_t end;
	assert_int_equal(address_map_finish(map, probe), row);
	address_map_bounds(map, probe, (uint32_t)row, &start, &end);
	assert_int_equal(start, starts[row]);
	assert_int_equal(end, row + 1 < ROW_COUNT ? starts[row + 1] : UINT64_MAX);
}

/* From rows of one byte, which overflow a comparison, to gaps as wide as a kernel's. */
static void a_map_finds_each_row_at_any_density(UNUSED void **state)
{
	for (uint64_t seed = 0; seed < 60; seed++) {
		uint64_t random = seed;
		uint64_t starts[ROW_COUNT] = {0};
		for (size_t i = 1; i < ROW_COUNT; i++) {
			uint64_t bits =
				random_below(&random, 50) ? seed % 12 : random_below(&random, 55);
			starts[i] = starts[i - 1] + 1 + random_below(&random, (uint64_t)1 << bits);
		}

		AUTO_CLOSE int fd = scratch_file();
		SCOPED(part_writer) writer = part_writer_start(fd, PART_LINES, bytes_of("id", 2));
		address_map_write(&writer, "map", starts, ROW_COUNT, NULL);
		struct container container;
		SCOPED(mapped_file) file = finish(&writer, &container);
		struct address_map map;
		struct symd_error err;
		struct part_reader reader = {.container = &container, .err = &err};
		address_map_open(&map, &reader, "map");
		assert_ok(reader.failure, &err);
		assert_ok(address_map_validate(&map, "map", &err), &err);
		assert_true(file.size < 256 * KIB);

		for (size_t row = 0; row < ROW_COUNT; row++) {
			uint64_t size = (row + 1 < ROW_COUNT ? starts[row + 1] : 0) - starts[row];
			assert_row(&map, starts, row, starts[row]);
			assert_row(&map, starts, row, starts[row] + random_below(&random, size));
			assert_row(&map, starts, row, starts[row] + size - 1);
		}
	}
}

static void the_vector_search_agrees_with_the_portable_one(UNUSED void **state)
{
	for (uint64_t seed = 0; seed < 200; seed++) {
		uint64_t random = seed;
		uint8_t keys[256 + ADDRESS_MAP_KEY_GROUP];
		uint32_t count = 0;
		for (size_t i = 0; i < sizeof(keys); i++)
			keys[i] = (uint8_t)random_next(&random);
		for (unsigned key = 0; key < 256; key++)
			if (random_below(&random, 1 + seed % 20) == 0)
				keys[count++] = (uint8_t)key;
		for (unsigned key = 0; key < 256; key++)
			assert_int_equal(address_keys_count(keys, count, (uint8_t)key),
					 address_keys_count_portable(keys, count, (uint8_t)key));
	}
}

static void a_table_gives_back_fields_of_any_width(UNUSED void **state)
{
	enum {
		COUNT = 50,
		FIELDS = 5
	};
	for (uint64_t seed = 0; seed < 200; seed++) {
		uint64_t random = seed;
		uint64_t records[COUNT][FIELDS];
		for (unsigned field = 0; field < FIELDS; field++) {
			uint64_t limit = (uint64_t)1
					 << random_below(&random, TABLE_MAX_FIELD_BITS + 1);
			for (size_t i = 0; i < COUNT; i++)
				records[i][field] = random_below(&random, limit);
		}

		AUTO_CLOSE int fd = scratch_file();
		SCOPED(part_writer) writer = part_writer_start(fd, PART_LINES, bytes_of("id", 2));
		table_write64(&writer, "table", records, COUNT, FIELDS);
		struct container container;
		SCOPED(mapped_file) UNUSED file = finish(&writer, &container);
		struct table table;
		struct symd_error err;
		struct part_reader reader = {.container = &container, .err = &err};
		table_open(&table, &reader, "table");
		assert_ok(reader.failure, &err);
		for (size_t i = 0; i < COUNT; i++)
			for (unsigned field = 0; field <= FIELDS; field++)
				assert_int_equal(table_get(&table, i, field),
						 field < FIELDS ? records[i][field] : 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_map_finds_each_row_at_any_density),
		cmocka_unit_test(the_vector_search_agrees_with_the_portable_one),
		cmocka_unit_test(a_table_gives_back_fields_of_any_width),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
