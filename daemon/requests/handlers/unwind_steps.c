#include "daemon/requests/handlers/batch.h"
#include "daemon/requests/handlers/samples.h"
#include "unwind/rules.h"

static int prepare(struct request *request, struct symd_error *err)
{
	const Symd__UnwindStepsRequest *args = request->message->unwind_steps;
	int r = samples_check(args->registers, args->stacks, batch_size(args->batch), err);
	return r < 0 ? r : batch_prepare(request, args->batch, PART_BIT(PART_UNWIND), err);
}

/* Takes the frames of a request one after another. */
struct stepper {
	const Symd__UnwindStepsRequest *args;
	struct indexed_rule *found; /* for each frame */
	size_t next_value;          /* of the request's registers */

	/* Of the last step. */
	struct thread caller;
	enum symd_found_by found_by;
};

static bool stepper_init(struct stepper *stepper, struct request *request)
{
	const Symd__UnwindStepsRequest *args = request->message->unwind_steps;
	const struct symd_address *addresses = batch_addresses(request, args->batch);
	struct indexed_rule *found =
		arena_array(&request->arena, batch_size(args->batch), sizeof(*found));
	if (!addresses || !found)
		return false;
	index_find_rules(addresses, batch_size(args->batch), found);
	*stepper = (struct stepper){.args = args, .found = found};
	return true;
}

static ALWAYS_INLINE enum symd_stop take_step(struct stepper *stepper, size_t i)
{
	const Symd__UnwindStepsRequest *args = stepper->args;
	const struct indexed_rule *found = &stepper->found[i];
	bool has_rule = found->rule != UNWIND_NO_RULE;
	struct symd_rule rule = has_rule ? indexed_rule_view(found) : (struct symd_rule){0};

	stepper->caller.memory = sample_memory(args->stacks, i);
	registers_take(args->registers, i, &stepper->next_value, &stepper->caller.registers);
	enum symd_stop stop = step_by_answer(&stepper->caller, found->status,
					     has_rule ? &rule : NULL, args->address_bits);
	stepper->found_by = stop ? 0 : found_by_rule(&rule);
	return stop;
}

static int answer(struct request *request, struct symd_error *err)
{
	Symd__UnwindStepsReply *reply = request->reply.unwind_steps;
	struct arena *arena = &request->arena;
	size_t count = batch_size(request->message->unwind_steps->batch);
	struct stepper stepper;
	reply->callers = arena_alloc(arena, sizeof(*reply->callers));
	if (!reply->callers ||
	    !registers_reserve(reply->callers, count, SYMD_MAX_REGISTERS, arena) ||
	    !ADD_BYTE_COLUMN(arena, reply, statuses, count) ||
	    !ADD_BYTE_COLUMN(arena, reply, stops, count) ||
	    !ADD_BYTE_COLUMN(arena, reply, found_by, count) || !stepper_init(&stepper, request))
		return fail_reply_memory(err);

	for (size_t i = 0; i < count; i++) {
		reply->statuses.data[i] = (uint8_t)stepper.found[i].status;
		reply->stops.data[i] = (uint8_t)take_step(&stepper, i);
		reply->found_by.data[i] = (uint8_t)stepper.found_by;
		registers_append(reply->callers, &stepper.caller.registers, UINT64_MAX);
	}
	return 0;
}

static void read_frame(struct json_reader *reader, json_t *frame, Symd__Addresses *batch)
{
	read_object(reader, frame, "a frame",
		    "build_id address offset return_address registers stack");
	batch->modules[batch->n_modules++] =
		read_module(reader, json_object_get(frame, "build_id"));
	batch->addresses[batch->n_addresses++] =
		read_address(reader, json_object_get(frame, "address"), "a frame's \"address\"");
	batch->flags.data[batch->flags.len++] =
		(read_switch(reader, frame, "offset", false) ? SYMD_FILE_OFFSET : 0) |
		(read_switch(reader, frame, "return_address", false) ? SYMD_RETURN_ADDRESS : 0);
}

static void read_json(struct json_reader *reader, json_t *object, Symd__Request *message)
{
	Symd__UnwindStepsRequest *step = message->unwind_steps;
	const struct arch *arch = read_machine(reader, object);
	json_t *frames = json_object_get(object, "frames");
	size_t count = read_array(reader, frames, "frames");
	step->address_bits = read_number(reader, object, "address_bits");

	Symd__Addresses *batch = batch_reserve(reader, count);
	step->batch = batch;
	if (!arch || !batch || !reserve_threads(reader, count, &step->registers, &step->stacks))
		return;

	for (size_t i = 0; reader->result == 0 && i < count; i++) {
		read_frame(reader, json_array_get(frames, i), batch);
		read_thread(reader, json_array_get(frames, i), arch, step->registers, step->stacks);
	}
	batch->build_ids = reader->build_ids;
	batch->n_build_ids = reader->module_count;
}

static void write_registers(struct buffer *out, const struct thread *thread)
{
	const struct symd_registers *registers = &thread->registers;
	json_open(out, "registers", '{');
	json_address(out, "pc", registers->pc);
	for (unsigned column = 0; column < thread->arch->register_count; column++)
		if (registers->known & REGISTER_BIT(column))
			json_address(out, arch_register_name(thread->arch, column),
				     registers->values[column]);
	json_close(out, "}");
}

static int write_json(struct request *request, struct buffer *out, struct symd_error *err)
{
	struct stepper stepper;
	if (!stepper_init(&stepper, request))
		return fail_reply_memory(err);

	json_open(out, "results", '[');
	for (size_t i = 0; i < batch_size(stepper.args->batch); i++) {
		enum symd_stop stop = take_step(&stepper, i);
		json_open(out, NULL, '{');
		json_string(out, "status", status_name(stepper.found[i].status));
		json_string(out, "reason", stepper.found[i].reason);
		if (stop == SYMD_GOES_ON) {
			json_string(out, "found_by", found_by_name(stepper.found_by));
			write_registers(out, &stepper.caller);
		} else {
			json_string(out, "stop", stop_name(stop));
		}
		json_close(out, "}");
	}
	json_close(out, "]");
	return 0;
}

const struct handler unwind_steps_handler = {
	.prepare = prepare,
	.answer = answer,
	.json_members = "machine frames address_bits",
	.read_json = read_json,
	.write_json = write_json,
};
