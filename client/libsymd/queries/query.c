#include "libsymd/queries/query.h"

/* Requests that go out together. */
struct round {
	ARRAY(struct piece) pieces;
	ARRAY(struct client_call) calls; /* one for each piece */
};

static void round_clear(struct round *round)
{
	free(round->pieces.items);
	free(round->calls.items);
}

static int fail_without_part(struct client_module *module, enum symd_status status,
			     struct symd_error *err)
{
	if (status == SYMD_UNKNOWN_MODULE)
		return fail(err, ENOENT, "the daemon knows no module %s", module_name(module));
	return fail(err, ENODATA, "the index of %s is not to be had (%s): %s", module_name(module),
		    status_name(status), buffer_text(&module->reason));
}

/* If a server lacks the module, makes the batch one about the local daemon's, and returns 1. */
static int take_local_module(struct batch *batch, struct symd_error *err)
{
	struct client_module *module = batch->only_module;
	const struct served_file *served = &module->served;
	if (served->server_has_symbols && !served->server_has_other_code)
		return 0;

	struct symd_module *local;
	int r = module_open_local(module, &local, err);
	if (r == 0 && !local && served->server_has_other_code)
		return fail(err, ENOENT, "%s: " SERVER_HAS_OTHER_CODE, module_name(module));
	if (r < 0 || !local)
		return r;
	batch->symd = module->symd->local;
	batch->only_module = client_module_of(local);
	batch_forget_modules(batch);
	return 1;
}

static int prepare_only_module(struct query *query, struct symd_error *err)
{
	int r = batch_add(query->batch, query->batch->only_module, err);
	return r < 0 ? r : batch_prepare(query->batch, query->parts, err);
}

int query_prepare_one(struct query *query, struct symd_error *err)
{
	struct batch *batch = query->batch;
	int r = prepare_only_module(query, err);
	if (r == 0 && (r = take_local_module(batch, err)) > 0)
		r = prepare_only_module(query, err);
	if (r < 0 || !client_maps(batch->symd))
		return r;

	struct client_module *module = batch->only_module;
	for (uint32_t left = query->parts; left; left &= left - 1) {
		enum part_kind kind = trailing_zeros(left);
		if (!module->index.parts[kind] && !part_kind_is_companion(kind))
			return fail_without_part(module, module->index.status, err);
	}
	return 0;
}

/* ---- Encoding ---- */

bool piece_reserve_modules(struct piece *piece, size_t most, struct arena *arena)
{
	piece->modules = arena_array(arena, most, sizeof(struct client_module *));
	piece->build_ids = arena_array(arena, most, sizeof(*piece->build_ids));
	piece->module_count = 0;
	return piece->modules && piece->build_ids;
}

Symd__Addresses *piece_encode_addresses(struct piece *piece, const struct query *query,
					const struct symd_address *addresses, size_t most)
{
	size_t module_count = query->batch->result->modules.count;
	size_t max_modules = query->batch->symd->connection.greeting.max_modules;
	if (module_count > max_modules)
		most = MIN(most, max_modules);
	size_t count = piece->count = MIN(piece->count, most);

	struct arena *arena = query_arena(query);
	Symd__Addresses *columns = arena_alloc(arena, sizeof(*columns));
	uint64_t *values = arena_array(arena, count, sizeof(*values));
	uint32_t *modules = arena_array(arena, count, sizeof(*modules));
	uint8_t *flags = arena_alloc(arena, count);
	if (!columns || !values || !modules || !flags ||
	    !piece_reserve_modules(piece, MIN(count, module_count), arena))
		return NULL;

	uint32_t any_flags = 0;
	addresses += piece->first;
	for (size_t i = 0; i < count; i++) {
		struct symd_address address = address_for_daemon(addresses[i]);
		values[i] = address.address;
		modules[i] = piece_add_module(piece, client_module_of(address.module));
		flags[i] = (uint8_t)address.flags;
		any_flags |= address.flags;
	}
	*columns = (Symd__Addresses){
		.base = PROTOBUF_C_MESSAGE_INIT(&symd__addresses__descriptor),
		.build_ids = piece->build_ids,
		.n_build_ids = piece->module_count,
		.addresses = values,
		.n_addresses = count,
		.modules = modules,
		.n_modules = piece->module_count > 1 ? count : 0,
		.flags = {.data = flags, .len = any_flags ? count : 0},
	};
	return columns;
}

static const ProtobufCFieldDescriptor *body_field(const struct query_type *type)
{
	return protobuf_c_message_descriptor_get_field(&symd__request__descriptor, type->body);
}

/* A request with an empty body. False when memory ran out. */
static bool start_request(const struct query_type *type, Symd__Request *ret, struct arena *arena)
{
	const ProtobufCFieldDescriptor *field = body_field(type);
	const ProtobufCMessageDescriptor *descriptor = field->descriptor;
	void *body = arena_alloc(arena, descriptor->sizeof_message);
	if (!body)
		return false;
	protobuf_c_message_init(descriptor, body);
	*ret = (Symd__Request)SYMD__REQUEST__INIT;
	ret->body_case = type->body;
	memcpy((char *)ret + field->offset, &body, sizeof(body));
	return true;
}

/* Makes a round of the items from `first` on. False when memory ran out. */
static bool cut(const struct query_type *type, struct query *query, size_t first,
		struct round *round)
{
	struct batch *batch = query->batch;
	round->pieces.count = round->calls.count = 0;
	do {
		size_t most = batch->symd->connection.greeting.max_batch;
		struct piece piece = {.first = first,
				      .count = MIN(query->item_count - first, most)};
		struct client_call call = {0};
		if (batch->only_module) {
			if (!piece_reserve_modules(&piece, 1, query_arena(query)))
				return false;
			piece_add_module(&piece, batch->only_module);
		}
		if (!start_request(type, &call.request, query_arena(query)) ||
		    !type->encode(query, &piece, &call.request) ||
		    !array_push(&round->pieces, piece) || !array_push(&round->calls, call))
			return false;
		first += piece.count;
	} while (first < query->item_count && !batch->only_module);
	return true;
}

/* ---- Sending. A call whose reply is forgotten is made again. ---- */

/* A request that spans modules goes to any replica, which may have yet to fetch them. */
static bool forget_pending_replies(const struct batch *batch, struct round *round)
{
	if (!batch->symd->connection.server || monotonic_ms() >= batch->deadline_ms)
		return false;
	bool any = false;
	ARRAY_FOREACH(call, &round->calls)
		for (size_t m = 0; call->reply && m < call->reply->n_modules; m++)
			if (call->reply->modules[m]->status == SYMD__STATUS__STATUS_PENDING) {
				call->reply = NULL;
				any = true;
			}
	return any;
}

static bool forget_replies_of_lost_modules(struct round *round)
{
	bool any = false;
	for (size_t i = 0; i < round->calls.count; i++) {
		const struct piece *piece = &round->pieces.items[i];
		const Symd__Reply *reply = round->calls.items[i].reply;
		for (size_t m = 0; m < MIN(reply->n_modules, piece->module_count); m++)
			if (module_was_lost(piece->modules[m], reply->modules[m])) {
				round->calls.items[i].reply = NULL;
				any = true;
			}
	}
	return any;
}

static int make_calls(struct batch *batch, struct round *round, struct symd_error *err)
{
	int r;
	do {
		uint32_t wait_ms = client_wait_ms(batch->deadline_ms);
		ARRAY_FOREACH(call, &round->calls)
			call->request.timeout_ms = wait_ms;
		r = connection_call(&batch->symd->connection, round->calls.items,
				    round->calls.count, &batch->result->arena, err);
	} while (r == 0 && forget_pending_replies(batch, round));
	return r;
}

static int get_replies(struct query *query, struct round *round, struct symd_error *err)
{
	struct batch *batch = query->batch;
	int r = make_calls(batch, round, err);
	for (unsigned i = 0; r == 0 && i < MAX_RELOADS && forget_replies_of_lost_modules(round);
	     i++) {
		r = batch_prepare(batch, query->parts, err);
		if (r == 0)
			r = make_calls(batch, round, err);
	}
	if (r < 0 || !batch->only_module)
		return r;

	const Symd__Reply *reply = round->calls.items[0].reply;
	if (reply->n_modules != 1)
		return fail(err, EPROTO, "the daemon's reply lacks the module's state");
	enum symd_status status = (enum symd_status)reply->modules[0]->status;
	return status == SYMD_OK ? 0 : fail_without_part(batch->only_module, status, err);
}

static int decode_piece(const struct query_type *type, struct query *query, struct piece *piece,
			const Symd__Reply *reply, struct symd_error *err)
{
	int r = type->decode(query, piece, reply);
	if (r == -ENOMEM)
		return fail_memory(err, type->doing);
	return r < 0 ? fail_reply(err, body_field(type)->name) : 0;
}

int query_ask_daemon(const struct query_type *type, struct query *query, struct symd_error *err)
{
	SCOPED(round) round = {0};
	for (size_t done = 0; done < query->item_count;) {
		if (!cut(type, query, done, &round))
			return fail_memory(err, "making requests");
		int r = get_replies(query, &round, err);
		if (r < 0)
			return r;

		for (size_t i = 0; i < round.pieces.count; i++) {
			struct piece *piece = &round.pieces.items[i];
			r = decode_piece(type, query, piece, round.calls.items[i].reply, err);
			if (r < 0)
				return r;
			done += piece->count;
		}
	}
	return 0;
}

/* ---- Early answers ---- */

/* A part may want a debug file, the next one a dwz file, and the next split units. */
#define MAX_EARLY_SEARCHES 3

/* A reply counts as the last of these that holds for any of its modules. */
enum early_outcome {
	EARLY_NEEDLESS, /* the parts are built */
	EARLY_ANSWERED,
	EARLY_PENDING,
	EARLY_LACKING, /* in files that the client may find */
};

static enum early_outcome judge_state(const struct client_module *module, uint32_t parts,
				      const Symd__ModuleState *state)
{
	enum symd_status status = (enum symd_status)state->status;
	if (state->early)
		return EARLY_ANSWERED;
	if (status == SYMD_PENDING)
		return EARLY_PENDING;
	if (!(parts & ~module->up_to_date))
		return status == module->index.status ? EARLY_NEEDLESS : EARLY_LACKING;
	return status == SYMD_OK && !state->wanted_count ? EARLY_NEEDLESS : EARLY_LACKING;
}

/* Starts the builds, and sends the side files that they are known to want. Returns whether any
 * goes on. */
static int start_builds(const struct query *query, struct symd_error *err)
{
	bool goes_on = false;
	ARRAY_FOREACH(module, &query->batch->result->modules) {
		int r = module_prepare(*module, query->parts, 0, err);
		if (r < 0)
			return r;
		goes_on |= (query->parts & ~(*module)->up_to_date) != 0;
	}
	return goes_on;
}

static int try_early(const struct query_type *type, struct query *query, struct round *round,
		     enum early_outcome *ret, struct symd_error *err)
{
	struct batch *batch = query->batch;
	*ret = EARLY_NEEDLESS;
	int r = start_builds(query, err);
	if (r <= 0)
		return r;
	if (!cut(type, query, 0, round))
		return fail_memory(err, "making requests");
	if (round->calls.count > 1)
		return 0;

	struct client_call *call = round->calls.items;
	const struct piece *piece = round->pieces.items;
	call->request.timeout_ms = client_step_ms(batch->symd, batch->deadline_ms);
	r = connection_call(&batch->symd->connection, call, 1, query_arena(query), err);
	if (r < 0)
		return r;
	if (call->reply->n_modules != piece->module_count)
		return fail_reply(err, body_field(type)->name);
	for (size_t m = 0; m < piece->module_count; m++) {
		enum early_outcome outcome =
			judge_state(piece->modules[m], query->parts, call->reply->modules[m]);
		*ret = MAX(*ret, outcome);
	}
	return 0;
}

/* Returns the module whose progress is now on show, if any. */
static struct client_module *show_progress(const struct batch *batch, const struct round *round)
{
	const struct symd_options *options = &batch->symd->options;
	const struct piece *piece = round->pieces.items;
	for (size_t m = 0; options->progress && m < piece->module_count; m++) {
		const Symd__ModuleState *state = round->calls.items->reply->modules[m];
		if (state->status == SYMD__STATUS__STATUS_PENDING) {
			options->progress(options->progress_context, module_name(piece->modules[m]),
					  MIN(state->percent_done, 99));
			return piece->modules[m];
		}
	}
	return NULL;
}

int query_ask_early(const struct query_type *type, struct query *query, struct symd_error *err)
{
	const struct batch *batch = query->batch;
	SCOPED(round) round = {0};
	struct client_module *shown = NULL;
	enum early_outcome outcome;
	unsigned searches = 0;
	int r;
	do {
		r = try_early(type, query, &round, &outcome, err);
		searches += outcome == EARLY_LACKING;
		if (outcome == EARLY_PENDING)
			shown = show_progress(batch, &round);
	} while (r == 0 && outcome > EARLY_ANSWERED && searches <= MAX_EARLY_SEARCHES &&
		 monotonic_ms() < batch->deadline_ms);

	const struct symd_options *options = &batch->symd->options;
	if (shown)
		options->progress(options->progress_context, module_name(shown), 100);
	if (r < 0 || outcome != EARLY_ANSWERED)
		return r;
	r = decode_piece(type, query, round.pieces.items, round.calls.items->reply, err);
	return r < 0 ? r : 1;
}
