/* The base library, against naive models. */
#include "testing.h"

#include "base/arena.h"
#include "base/cursor.h"
#include "base/hash.h"
#include "base/intern.h"
#include "base/spans.h"
#include "base/text.h"

static void the_sort_is_stable_whatever_the_runs(UNUSED void **state)
{
	for (uint64_t seed = 0; seed < 200; seed++) {
		uint64_t random = seed;
		struct {
			uint64_t key, position;
		} items[5000];
		size_t count = random_below(&random, COUNT_OF(items));
		uint64_t run_length = 1 + random_below(&random, 40);
		uint64_t sum = 0;
		for (size_t i = 0; i < count; i++) {
			uint64_t floor =
				i && random_below(&random, run_length) ? items[i - 1].key : 0;
			items[i].key =
				floor + (random_below(&random, 4 + seed * seed) << seed % 30);
			if (seed % 4 == 0) /* as a kernel's addresses are */
				items[i].key = (uint64_t)(int32_t)items[i].key;
			items[i].position = i;
			sum += items[i].key * (i + 1);
		}

		assert_true(sort_by_key(items, count, sizeof(*items)));
		for (size_t i = 0; i < count; i++) {
			sum -= items[i].key * (items[i].position + 1);
			assert_true(i == 0 || items[i - 1].key < items[i].key ||
				    (items[i - 1].key == items[i].key &&
				     items[i - 1].position < items[i].position));
		}
		assert_int_equal(sum, 0);
	}
}

static void each_address_goes_to_the_highest_span_over_it(UNUSED void **state)
{
	enum {
		SPACE = 120
	};
	for (uint64_t seed = 0; seed < 300; seed++) {
		uint64_t random = seed;
		AUTO_FREE span_array spans = {0};
		AUTO_FREE span_array flat = {0};
		struct span winners[SPACE] = {0};
		for (uint64_t value = 1, count = random_below(&random, 30); value <= count;
		     value++) {
			struct span span = {random_below(&random, 100), 0, random_below(&random, 4),
					    value};
			span.end = span.start + random_below(&random, 20);
			assert_true(array_push(&spans, span));
			for (struct span *winner = winners + span.start;
			     winner < winners + span.end; winner++)
				if (span.rank > winner->rank ||
				    (span.rank == winner->rank && span.start >= winner->start))
					*winner = span;
		}

		assert_true(spans_flatten(&spans, &flat));
		for (uint64_t address = 0; address < SPACE; address++) {
			const struct span *found = spans_find(&flat, address);
			assert_int_equal(found ? found->value : 0, winners[address].value);
		}
	}
}

static void a_string_is_interned_once_and_apart_from_its_prefixes(UNUSED void **state)
{
	SCOPED(interner) interner = {0};
	char text[500];
	uint32_t offsets[sizeof(text)];
	memset(text, 'a', sizeof(text));
	for (size_t length = sizeof(text); length-- > 0;)
		offsets[length] = intern_string(&interner, text, length);
	for (size_t length = 0; length < sizeof(text); length++) {
		assert_int_equal(intern_string(&interner, text, length), offsets[length]);
		assert_int_equal(strlen(interned_string(&interner, offsets[length])), length);
	}
}

static void a_map_keeps_its_values_as_it_grows(UNUSED void **state)
{
	SCOPED(int_map) map = {0};
	for (uint64_t i = 1; i <= 5000; i++)
		*int_map_at(&map, i << 32) = i;
	for (uint64_t i = 1; i <= 5000; i++)
		assert_int_equal(int_map_get(&map, i << 32), i);
	assert_int_equal(int_map_get(&map, 7), 0);
}

/* The examples of DWARF 5, section 7.6. */
static void leb128_is_read_as_the_standard_spells_it(UNUSED void **state)
{
	struct cursor c =
		cursor_over(bytes_of("\x7f\x80\x01\xb9\x64\x7e\x80\x7f\xff\x00", 10), false);
	assert_int_equal(cursor_uleb(&c), 127);
	assert_int_equal(cursor_uleb(&c), 128);
	assert_int_equal(cursor_uleb(&c), 12857);
	assert_int_equal(cursor_sleb(&c), -2);
	assert_int_equal(cursor_sleb(&c), -128);
	assert_int_equal(cursor_sleb(&c), 127);
	assert_false(c.overrun);
}

static void a_cursor_that_overruns_stays_failed(UNUSED void **state)
{
	struct cursor c = cursor_over(bytes_of("\x01\x02\x03\x04\x05", 5), true);
	assert_int_equal(cursor_uint(&c, 3), 0x010203);
	assert_int_equal(cursor_u32(&c), 0);
	assert_int_equal(cursor_u8(&c), 0);
	assert_true(c.overrun);
	assert_true(cursor_slice(&c, 0).overrun);
}

static void an_arena_refuses_to_pass_its_limit(UNUSED void **state)
{
	SCOPED(arena) arena = {.limit = MIB};
	assert_non_null(arena_alloc(&arena, 100));
	assert_null(arena_alloc(&arena, 2 * MIB));
	assert_null(arena_array(&arena, SIZE_MAX / 2, 4));
}

static void addresses_are_parsed_whole_or_not_at_all(UNUSED void **state)
{
	static const char *const refused[] = {"", "0x", "12g", "-1", "10000000000000000"};
	uint64_t address;
	assert_true(text_parse_address("0XfFff0000000000aB", 18, &address));
	assert_int_equal(address, 0xffff0000000000ab);
	for (size_t i = 0; i < COUNT_OF(refused); i++)
		assert_false(text_parse_address(refused[i], strlen(refused[i]), &address));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_sort_is_stable_whatever_the_runs),
		cmocka_unit_test(each_address_goes_to_the_highest_span_over_it),
		cmocka_unit_test(a_string_is_interned_once_and_apart_from_its_prefixes),
		cmocka_unit_test(a_map_keeps_its_values_as_it_grows),
		cmocka_unit_test(leb128_is_read_as_the_standard_spells_it),
		cmocka_unit_test(a_cursor_that_overruns_stays_failed),
		cmocka_unit_test(an_arena_refuses_to_pass_its_limit),
		cmocka_unit_test(addresses_are_parsed_whole_or_not_at_all),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
