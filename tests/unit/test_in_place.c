/* Decoding a request in place, against protobuf-c's decoding of the same bytes. */
#include "testing.h"

#include "proto/in_place.h"

#define MOST_COPIES 6
#define LONGEST_COPY 300

static void append_request(struct buffer *out, uint64_t *random)
{
	uint8_t noise[MOST_COPIES + LONGEST_COPY];
	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (uint8_t)random_next(random);
	uint64_t addresses[MOST_COPIES];
	ProtobufCBinaryData contents[MOST_COPIES];
	Symd__StackCopies stacks = SYMD__STACK_COPIES__INIT;
	stacks.addresses = addresses;
	stacks.contents = contents;
	stacks.n_addresses = stacks.n_contents = 1 + random_below(random, MOST_COPIES);
	for (size_t i = 0; i < stacks.n_contents; i++) {
		addresses[i] = random_next(random);
		contents[i] =
			bytes_to_wire(bytes_of(noise + i, random_below(random, LONGEST_COPY)));
	}

	Symd__UnwindStacksRequest whole = SYMD__UNWIND_STACKS_REQUEST__INIT;
	Symd__UnwindStepsRequest steps = SYMD__UNWIND_STEPS_REQUEST__INIT;
	whole.stacks = steps.stacks = &stacks;
	whole.frame_limit = steps.address_bits = (uint32_t)random_next(random);
	Symd__Request request = SYMD__REQUEST__INIT;
	request.id = random_next(random);
	if (random_below(random, 2)) {
		request.body_case = SYMD__REQUEST__BODY_UNWIND_STACKS;
		request.unwind_stacks = &whole;
	} else {
		request.body_case = SYMD__REQUEST__BODY_UNWIND_STEPS;
		request.unwind_steps = &steps;
	}
	uint8_t *to = buffer_reserve(out, symd__request__get_packed_size(&request));
	out->size += symd__request__pack(&request, to);
}

/* False if it is left to protobuf-c. */
static bool check_decoding(struct bytes body, size_t limit)
{
	SCOPED(arena) arena = {0};
	const Symd__Request *ours = request_unpack_in_place(body, limit, &arena), *expected;
	if (!ours)
		return false;

	struct symd_error err;
	SCOPED(buffer) a = {0};
	SCOPED(buffer) b = {0};
	assert_ok(frame_unpack(&symd__request__descriptor, body, &arena, &expected, &err), &err);
	assert_ok(frame_append(&a, &ours->base, SIZE_MAX, &err), &err);
	assert_ok(frame_append(&b, &expected->base, SIZE_MAX, &err), &err);
	assert_int_equal(a.size, b.size);
	assert_memory_equal(a.data, b.data, a.size);
	return true;
}

static void a_sound_request_is_decoded_within_the_limit(UNUSED void **state)
{
	for (uint64_t seed = 0; seed < 500; seed++) {
		uint64_t random = seed;
		SCOPED(buffer) body = {0};
		append_request(&body, &random);
		assert_true(check_decoding(buffer_bytes(&body), 128));
		assert_false(check_decoding(buffer_bytes(&body), 16));
	}
}

static void a_damaged_or_doubled_request_is_decoded_alike_or_not_at_all(UNUSED void **state)
{
	size_t decoded = 0;
	for (uint64_t seed = 0; seed < 20000; seed++) {
		uint64_t random = seed;
		SCOPED(buffer) body = {0};
		for (uint64_t left = 1 + seed % 2; left; left--)
			append_request(&body, &random);
		for (uint64_t left = random_below(&random, 4); left; left--)
			body.data[random_below(&random, MIN(body.size, 100))] ^=
				(uint8_t)(1 << random_below(&random, 8));
		body.size -= seed % 16 == 0;
		decoded += check_decoding(buffer_bytes(&body), SIZE_MAX);
	}
	assert_in_range(decoded, 1000, 19000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sound_request_is_decoded_within_the_limit),
		cmocka_unit_test(a_damaged_or_doubled_request_is_decoded_alike_or_not_at_all),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
