#include "proto/routes.h"

/* None of these changes what anyone else is told, or carries a descriptor. */
static const char *const names[] = {
	[SYMD__REQUEST__BODY_HELLO] = "hello",
	[SYMD__REQUEST__BODY_LOAD] = "load",
	[SYMD__REQUEST__BODY_SYMBOLIZE] = "symbolize",
	[SYMD__REQUEST__BODY_FIND] = "find",
	[SYMD__REQUEST__BODY_UNWIND_RULES] = "unwind-rules",
	[SYMD__REQUEST__BODY_UNWIND_STEPS] = "unwind-steps",
	[SYMD__REQUEST__BODY_UNWIND_STACKS] = "unwind-stacks",
	[SYMD__REQUEST__BODY_STATUS] = "status",
	[SYMD__REQUEST__BODY_LIST_SYMBOLS] = "list-symbols",
	[SYMD__REQUEST__BODY_LIST_ROWS] = "list-rows",
	[SYMD__REQUEST__BODY_LIST_STACK_SIZES] = "list-stack-sizes",
	[SYMD__REQUEST__BODY_LIST_SEGMENTS] = "list-segments",
};

const char *route_name(Symd__Request__BodyCase body)
{
	return (size_t)body < COUNT_OF(names) ? names[body] : NULL;
}

Symd__Request__BodyCase route_body(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (names[i] && strcmp(names[i], name) == 0)
			return (Symd__Request__BodyCase)i;
	return SYMD__REQUEST__BODY__NOT_SET;
}

static struct bytes module_of_batch(const Symd__Addresses *batch)
{
	return batch && batch->n_build_ids == 1 ? bytes_from_wire(batch->build_ids[0])
						: (struct bytes){0};
}

static struct bytes module_of_ranges(const Symd__Ranges *ranges)
{
	return ranges ? bytes_from_wire(ranges->build_id) : (struct bytes){0};
}

static struct bytes module_of_spaces(const Symd__Spaces *spaces)
{
	return spaces && spaces->n_build_ids == 1 ? bytes_from_wire(spaces->build_ids[0])
						  : (struct bytes){0};
}

struct bytes route_module(const Symd__Request *request)
{
	switch (request->body_case) {
	case SYMD__REQUEST__BODY_LOAD:
		return bytes_from_wire(request->load->build_id);
	case SYMD__REQUEST__BODY_SYMBOLIZE:
		return module_of_batch(request->symbolize->batch);
	case SYMD__REQUEST__BODY_FIND:
		return bytes_from_wire(request->find->build_id);
	case SYMD__REQUEST__BODY_UNWIND_RULES:
		return module_of_batch(request->unwind_rules->batch);
	case SYMD__REQUEST__BODY_UNWIND_STEPS:
		return module_of_batch(request->unwind_steps->batch);
	case SYMD__REQUEST__BODY_UNWIND_STACKS:
		return module_of_spaces(request->unwind_stacks->spaces);
	case SYMD__REQUEST__BODY_LIST_SYMBOLS:
		return module_of_ranges(request->list_symbols->ranges);
	case SYMD__REQUEST__BODY_LIST_ROWS:
		return module_of_ranges(request->list_rows->ranges);
	case SYMD__REQUEST__BODY_LIST_STACK_SIZES:
		return bytes_from_wire(request->list_stack_sizes->build_id);
	case SYMD__REQUEST__BODY_LIST_SEGMENTS:
		return bytes_from_wire(request->list_segments->build_id);
	default:
		return (struct bytes){0};
	}
}
