#include "daemon/requests/handlers/batch.h"
#include "render/answer.h"

#define PREFETCH_DISTANCE 8

enum frame_column {
	COLUMN_FUNCTIONS,
	COLUMN_FILES,
	COLUMN_LINES,
	COLUMN_COLUMNS,
	COLUMN_DISCRIMINATORS,
	COLUMN_START_LINES,
	COLUMN_COUNT,
};

_Static_assert(COLUMN_COUNT <= WORKSPACE_COLUMN_COUNT, "the workspace has room");

static bool add_address_columns(struct arena *arena, Symd__SymbolizeReply *reply, size_t count)
{
	/* This column is left out until an answer has a reason. */
	reply->reasons = arena_array(arena, count, sizeof(*reply->reasons));
	return reply->reasons && ADD_BYTE_COLUMN(arena, reply, statuses, count) &&
	       ADD_COLUMN(arena, reply, symbol_names, count) &&
	       ADD_COLUMN(arena, reply, symbol_starts, count) &&
	       ADD_COLUMN(arena, reply, symbol_sizes, count) &&
	       ADD_COLUMN(arena, reply, frame_counts, count);
}

static void add_addresses(struct workspace *workspace, Symd__SymbolizeReply *reply, size_t first)
{
	const struct symd_answer *answers = workspace->answers.answers.items;
	size_t count = workspace->answers.answers.count;
	for (size_t i = 0; i < count; i++) {
		const struct symd_answer *answer = &answers[i];
		PREFETCH(answers[MIN(i + PREFETCH_DISTANCE, count - 1)].symbol_name);
		reply->statuses.data[first + i] = (uint8_t)answer->status;
		reply->symbol_names[first + i] = workspace_string(workspace, answer->symbol_name);
		reply->symbol_starts[first + i] = answer->symbol_start;
		reply->symbol_sizes[first + i] = answer->symbol_size;
		reply->frame_counts[first + i] = answer->frame_count;
		reply->reasons[first + i] = workspace_string(workspace, answer->reason);
		if (answer->reason)
			reply->n_reasons = reply->statuses.len;
	}
}

static int add_frames(struct workspace *workspace, struct symd_error *err)
{
	const struct symd_frame *frames = workspace->answers.frames.items;
	size_t count = workspace->answers.frames.count, size = count * sizeof(uint32_t);
	if (workspace->columns[0].size + size > MAX_REPLY_BYTES / COLUMN_COUNT)
		return fail_reply_size(err);

	uint32_t *to[COLUMN_COUNT];
	for (size_t i = 0; i < COLUMN_COUNT; i++) {
		to[i] = (void *)buffer_reserve(&workspace->columns[i], size);
		if (!to[i])
			return fail_reply_memory(err);
		workspace->columns[i].size += size;
	}
	for (size_t i = 0; i < count; i++) {
		const struct symd_frame *frame = &frames[i];
		PREFETCH(frames[MIN(i + PREFETCH_DISTANCE, count - 1)].function);
		to[COLUMN_FUNCTIONS][i] = workspace_string(workspace, frame->function);
		to[COLUMN_FILES][i] = workspace_string(workspace, frame->file);
		to[COLUMN_LINES][i] = frame->line;
		to[COLUMN_COLUMNS][i] = frame->column;
		to[COLUMN_DISCRIMINATORS][i] = frame->discriminator;
		to[COLUMN_START_LINES][i] = frame->start_line;
	}
	return 0;
}

static void attach_frame_columns(const struct buffer *columns, Symd__SymbolizeReply *reply)
{
	size_t count = columns[0].size / sizeof(uint32_t);
	reply->n_functions = reply->n_files = reply->n_lines = count;
	reply->n_columns = reply->n_discriminators = reply->n_start_lines = count;
	reply->functions = (void *)columns[COLUMN_FUNCTIONS].data;
	reply->files = (void *)columns[COLUMN_FILES].data;
	reply->lines = (void *)columns[COLUMN_LINES].data;
	reply->columns = (void *)columns[COLUMN_COLUMNS].data;
	reply->discriminators = (void *)columns[COLUMN_DISCRIMINATORS].data;
	reply->start_lines = (void *)columns[COLUMN_START_LINES].data;
}

int symbolize_into_reply(struct request *request, const struct symd_address *addresses,
			 size_t count, uint32_t flags, Symd__SymbolizeReply *reply,
			 struct symd_error *err)
{
	struct workspace *workspace = request->workspace;
	if (!add_address_columns(&request->arena, reply, count))
		return fail_reply_memory(err);

	for (size_t first = 0; first < count; first += SYMBOLIZE_SLICE_SIZE) {
		int r = index_symbolize(addresses + first, MIN(count - first, SYMBOLIZE_SLICE_SIZE),
					flags, &workspace->answers, err);
		if (r == 0)
			r = add_frames(workspace, err);
		if (r < 0)
			return r;
		add_addresses(workspace, reply, first);
	}
	attach_frame_columns(workspace->columns, reply);
	return workspace_finish_strings(workspace, &reply->strings, err);
}

static int prepare(struct request *request, struct symd_error *err)
{
	const Symd__SymbolizeRequest *args = request->message->symbolize;
	int r = batch_prepare(request, args->batch, symbolize_parts(SYMBOLIZE_FLAGS(args)), err);
	if (r < 0 || batch_size(args->batch) > MAX_EARLY_ADDRESSES)
		return r;

	/* Most requests find their parts ready, and are spared the copy. */
	const struct symd_address *addresses = NULL;
	for (size_t i = 0; i < request->view_count; i++) {
		struct module_view *view = &request->views[i];
		if (!view->module->parts[PART_LINES].job)
			continue;
		if (!addresses && !(addresses = batch_addresses(request, args->batch)))
			return fail_reply_memory(err);
		view_allow_early(view, addresses, batch_size(args->batch));
	}
	return 0;
}

static int answer(struct request *request, struct symd_error *err)
{
	const Symd__SymbolizeRequest *args = request->message->symbolize;
	Symd__SymbolizeReply *reply = request->reply.symbolize;
	const struct symd_address *addresses = batch_addresses(request, args->batch);
	if (!addresses)
		return fail_reply_memory(err);

	size_t count = batch_size(args->batch);
	if (args->elf_addresses) {
		if (!ADD_COLUMN(&request->arena, reply, elf_addresses, count))
			return fail_reply_memory(err);
		for (size_t i = 0; i < count; i++)
			reply->elf_addresses[i] = address_to_elf_addr(&addresses[i]);
	}
	uint32_t flags = SYMBOLIZE_FLAGS(args) | (args->start_files ? SYMD_START_FILES : 0);
	return symbolize_into_reply(request, addresses, count, flags, reply, err);
}

static void read_json(struct json_reader *reader, json_t *object, Symd__Request *message)
{
	message->symbolize->batch = batch_read_json(reader, object);
	message->symbolize->demangle = read_switch(reader, object, "demangle", true);
	message->symbolize->short_names = read_switch(reader, object, "short", false);
	message->symbolize->no_lines = !read_switch(reader, object, "lines", true) ||
				       read_switch(reader, object, "data", false);
}

static int write_json(struct request *request, struct buffer *out, struct symd_error *err)
{
	const Symd__SymbolizeRequest *args = request->message->symbolize;
	const struct symd_address *addresses = batch_addresses(request, args->batch);
	if (!addresses)
		return fail_reply_memory(err);

	struct answers *slice = &request->workspace->answers;
	size_t count = batch_size(args->batch);
	json_open(out, "results", '[');
	for (size_t first = 0; first < count; first += SYMBOLIZE_SLICE_SIZE) {
		int r = index_symbolize(addresses + first, MIN(count - first, SYMBOLIZE_SLICE_SIZE),
					SYMBOLIZE_FLAGS(args), slice, err);
		if (r < 0)
			return r;
		for (size_t i = 0; i < slice->answers.count && json_has_room(out); i++)
			json_answer(out, addresses[first + i].address, &slice->answers.items[i]);
	}
	json_close(out, "]");
	return 0;
}

const struct handler symbolize_handler = {
	.prepare = prepare,
	.answer = answer,
	.json_members = BATCH_MEMBERS " data lines demangle short",
	.read_json = read_json,
	.write_json = write_json,
};
