#include "daemon/requests/symbolize.h"

#include "daemon/requests/batch.h"
#include "daemon/requests/handlers.h"

/* Answers are turned into columns while they are still in the processor's cache. */
#define SLICE_SIZE 512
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

static bool allocate_address_columns(struct arena *arena, Symd__SymbolizeReply *reply, size_t count)
{
	uint64_t *wide = arena_array(arena, 2 * count, sizeof(*wide));
	uint32_t *narrow = arena_array(arena, 3 * count, sizeof(*narrow));
	reply->statuses = (ProtobufCBinaryData){count, arena_alloc(arena, count)};
	if (!wide || !narrow || !reply->statuses.data)
		return false;

	reply->symbol_starts = wide;
	reply->symbol_sizes = wide + count;
	reply->symbol_names = narrow;
	reply->frame_counts = narrow + count;
	reply->reasons = narrow + 2 * count;
	reply->n_symbol_starts = reply->n_symbol_sizes = count;
	reply->n_symbol_names = reply->n_frame_counts = count;
	return true;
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
		if (!(to[i] = (void *)buffer_reserve(&workspace->columns[i], size)))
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

int symbolize_into_reply(struct call *call, const struct symd_address *queries, size_t count,
			 uint32_t flags, Symd__SymbolizeReply *reply, struct symd_error *err)
{
	struct workspace *workspace = call->workspace;
	if (!allocate_address_columns(&call->arena, reply, count))
		return fail_reply_memory(err);

	for (size_t first = 0; first < count; first += SLICE_SIZE) {
		int r = index_symbolize(queries + first, MIN(count - first, SLICE_SIZE), flags,
					&workspace->answers, err);
		if (r == 0)
			r = add_frames(workspace, err);
		if (r < 0)
			return r;
		add_addresses(workspace, reply, first);
	}
	attach_frame_columns(workspace->columns, reply);
	return workspace_finish_strings(workspace, &reply->strings, err);
}

static uint32_t flags_of(const Symd__SymbolizeRequest *request)
{
	return (request->no_lines ? SYMD_NO_LINES : 0) | (request->demangle ? SYMD_DEMANGLE : 0);
}

static int prepare(struct call *call, struct symd_error *err)
{
	const Symd__SymbolizeRequest *request = call->request->symbolize;
	return batch_prepare(call, request->batch, symbolize_parts(flags_of(request)), err);
}

static int answer(struct call *call, struct symd_error *err)
{
	const Symd__SymbolizeRequest *request = call->request->symbolize;
	Symd__SymbolizeReply *reply = reply_body_new(call, &symd__symbolize_reply__descriptor);
	const struct symd_address *queries = batch_queries(call, request->batch);
	if (!reply || !queries)
		return fail_reply_memory(err);

	size_t count = batch_size(request->batch);
	if (request->elf_addresses) {
		reply->elf_addresses = arena_array(&call->arena, count, sizeof(uint64_t));
		if (!reply->elf_addresses)
			return fail_reply_memory(err);
		for (size_t i = 0; i < count; i++)
			reply->elf_addresses[reply->n_elf_addresses++] =
				address_to_elf_addr(&queries[i]);
	}
	return symbolize_into_reply(call, queries, count, flags_of(request), reply, err);
}

const struct handler symbolize_handler = {
	.body = SYMD__REQUEST__BODY_SYMBOLIZE,
	.prepare = prepare,
	.answer = answer,
};
