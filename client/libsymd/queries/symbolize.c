#include "libsymd/queries/answer_memo.h"
#include "libsymd/queries/fallback.h"

/* Small enough that the daemon's workers share a batch of a few thousand. */
#define PIECE_SIZE 1024

#define ALL_FLAGS (SYMD_NO_LINES | NAME_FLAGS | SYMD_ELF_ADDRESSES | SYMD_START_FILES)

/* Its answers go in the result, and so do their ELF addresses if that has room for them. */
struct symbolize_query {
	struct query query;
	const struct symd_address *addresses;
	uint32_t flags;
};

static inline int answer(struct query *query, struct symd_error *err)
{
	const struct symbolize_query *q = CONTAINER_OF(query, struct symbolize_query, query);
	struct symd *symd = query->batch->symd;
	struct symd_result *result = query->batch->result;
	for (size_t i = 0; result->elf_addrs && i < query->item_count; i++)
		result->elf_addrs[i] = address_to_elf_addr(&q->addresses[i]);
	return answer_memo_symbolize(symd->answer_memo, symd->epoch, q->addresses,
				     query->item_count, q->flags, &result->answers, err);
}

static bool encode(struct query *query, struct piece *piece, Symd__Request *request)
{
	const struct symbolize_query *q = CONTAINER_OF(query, struct symbolize_query, query);
	Symd__SymbolizeRequest *body = request->symbolize;
	body->no_lines = !!(q->flags & SYMD_NO_LINES);
	body->demangle = !!(q->flags & SYMD_DEMANGLE);
	body->short_names = !!(q->flags & SYMD_SHORT_NAMES);
	body->start_files = !!(q->flags & SYMD_START_FILES);
	body->elf_addresses = !!(q->flags & SYMD_ELF_ADDRESSES);
	body->batch = piece_encode_addresses(piece, query, q->addresses, PIECE_SIZE);
	return body->batch;
}

static bool has_answer_columns(const Symd__SymbolizeReply *reply, size_t count)
{
	size_t frames = reply->n_functions;
	return reply->statuses.len == count && (!reply->n_reasons || reply->n_reasons == count) &&
	       reply->n_symbol_names == count && reply->n_symbol_starts == count &&
	       reply->n_symbol_sizes == count && reply->n_frame_counts == count &&
	       reply->n_files == frames && reply->n_lines == frames && reply->n_columns == frames &&
	       reply->n_discriminators == frames && reply->n_start_lines == frames;
}

/* The rows point into the reply. False unless its columns agree with one another. */
static bool read_answers(const Symd__SymbolizeReply *reply, struct symd_answer *answers,
			 struct symd_frame *frames)
{
	struct reply_strings strings = reply_strings_of(reply->strings);
	for (size_t i = 0; i < reply->n_functions; i++)
		frames[i] = (struct symd_frame){
			.function = reply_string(&strings, reply->functions[i]),
			.file = reply_string(&strings, reply->files[i]),
			.line = reply->lines[i],
			.column = reply->columns[i],
			.discriminator = reply->discriminators[i],
			.start_line = reply->start_lines[i],
		};

	uint64_t frame_count = 0;
	for (size_t i = 0; i < reply->statuses.len && frame_count <= reply->n_functions; i++) {
		answers[i] = (struct symd_answer){
			.frames = frames + frame_count,
			.frame_count = reply->frame_counts[i],
			.status = reply->statuses.data[i],
			.symbol_name = reply_string(&strings, reply->symbol_names[i]),
			.symbol_start = reply->symbol_starts[i],
			.symbol_size = reply->symbol_sizes[i],
			.reason =
				reply->n_reasons ? reply_string(&strings, reply->reasons[i]) : NULL,
		};
		frame_count += reply->frame_counts[i];
	}
	return frame_count == reply->n_functions && !strings.damaged;
}

static int decode(struct query *query, struct piece *piece, const Symd__Reply *reply)
{
	const struct symbolize_query *q = CONTAINER_OF(query, struct symbolize_query, query);
	const Symd__SymbolizeReply *body = reply->symbolize;
	struct symd_result *result = query->batch->result;
	struct answers *out = &result->answers;
	struct symd_frame *frames = arena_array(&result->arena, body->n_functions, sizeof(*frames));
	out->answers.count = 0;
	if (!frames || !array_reserve(&out->answers, query->item_count))
		return -ENOMEM;
	if (!has_answer_columns(body, piece->count) ||
	    !read_answers(body, out->answers.items + piece->first, frames))
		return -EPROTO;

	/* A daemon of the first release sends none, which leaves those of file offsets unknown. */
	bool has_elf_addrs = body->n_elf_addresses == piece->count;
	for (size_t i = 0; result->elf_addrs && i < piece->count; i++)
		result->elf_addrs[piece->first + i] =
			has_elf_addrs ? body->elf_addresses[i]
				      : address_to_elf_addr(&q->addresses[piece->first + i]);
	return 0;
}

static const struct query_type symbolize_type = {
	.body = SYMD__REQUEST__BODY_SYMBOLIZE,
	.doing = "decoding answers",
	.answer = answer,
	.encode = encode,
	.decode = decode,
};

static bool lacks_lines(const struct batch *batch)
{
	ARRAY_FOREACH(module, &batch->result->modules)
		if (UNLIKELY(!((*module)->up_to_date & PART_BIT(PART_LINES))))
			return true;
	return false;
}

static int run(struct query *query, struct symd_error *err)
{
	int r = 0;
	if ((query->parts & PART_BIT(PART_LINES)) && lacks_lines(query->batch) &&
	    query->item_count <= MAX_EARLY_ADDRESSES && !query->batch->only_module)
		r = query_ask_early(&symbolize_type, query, err);
	return r == 0 ? query_run(&symbolize_type, query, err) : MIN(r, 0);
}

static int ask(struct batch *batch, const struct symd_address *addresses, size_t count,
	       uint32_t flags, const struct symd_answer **ret, struct symd_error *err)
{
	if (flags & ~(uint32_t)ALL_FLAGS)
		return fail(err, EINVAL, "unknown symbolize flags in %#x", flags);
	uint32_t flags_of_all;
	int r = batch_add_addresses(batch, addresses, count, &flags_of_all, err);
	if (r < 0)
		return r;
	if (flags_of_all & SYMD_DATA)
		flags |= SYMD_NO_LINES;

	struct symd_result *result = batch->result;
	if (flags & SYMD_ELF_ADDRESSES) {
		result->elf_addrs = arena_array(&result->arena, count, sizeof(uint64_t));
		if (!result->elf_addrs)
			return fail_memory(err, "symbolizing");
	}

	struct symbolize_query q = {
		.query = {.batch = batch, .parts = symbolize_parts(flags), .item_count = count},
		.addresses = addresses,
		.flags = flags,
	};
	r = count ? run(&q.query, err) : answer(&q.query, err);
	*ret = result->first_answer = result->answers.answers.items;
	return r;
}

static int list_lacks(struct fallback *fallback, const struct symd_address *addresses,
		      struct symd_answer *answers, struct symd_error *err)
{
	int r = 0;
	for (size_t i = 0; r == 0 && i < fallback->room; i++) {
		if (server_has_other_code(&addresses[i]))
			answers[i] = (struct symd_answer){.status = SYMD_UNKNOWN_MODULE,
							  .reason = SERVER_HAS_OTHER_CODE};
		if (status_is_lack(answers[i].status) && !answers[i].frame_count)
			r = fallback_add(fallback, addresses, i, &answers[i].reason, err);
	}
	return r;
}

/* A file that names nothing must not hide that the server, which might, has failed. */
static int ask_locally(struct fallback *fallback, uint32_t flags, struct symd_error *err)
{
	struct symd_result *result = fallback->outer->result;
	size_t size = fallback->room * sizeof(struct symd_answer);
	struct symd_answer *answers = arena_alloc(&result->arena, size);
	if (!answers)
		return fail_memory(err, "symbolizing");
	memcpy(answers, result->first_answer, size);
	uint64_t *elf_addrs = result->elf_addrs;

	const struct symd_answer *local;
	int r = ask(fallback_batch(fallback), fallback->addresses, fallback->count, flags, &local,
		    err);
	for (size_t i = 0; r == 0 && i < fallback->count; i++) {
		size_t position = fallback->positions[i];
		if (local[i].frame_count || answers[position].status != SYMD_FAILED)
			answers[position] = local[i];
		if (elf_addrs)
			elf_addrs[position] = result->elf_addrs[i];
	}
	result->first_answer = answers;
	result->elf_addrs = elf_addrs;
	return r;
}

int batch_symbolize(struct batch *batch, const struct symd_address *addresses, size_t count,
		    uint32_t flags, const struct symd_answer **ret, struct symd_error *err)
{
	int r = ask(batch, addresses, count, flags, ret, err);
	if (r < 0 || !batch->symd->connection.server)
		return r;

	struct fallback fallback;
	r = fallback_begin(&fallback, batch, count, err);
	if (r == 0)
		r = list_lacks(&fallback, addresses, batch->result->answers.answers.items, err);
	if (r == 0 && fallback.count)
		r = ask_locally(&fallback, flags, err);
	*ret = batch->result->first_answer;
	return r;
}

int symd_symbolize(struct symd *symd, const struct symd_address *addresses, size_t count,
		   uint32_t flags, struct symd_result *result, const struct symd_answer **ret,
		   struct symd_error *err)
{
	struct batch batch = batch_begin(symd, result);
	return batch_symbolize(&batch, addresses, count, flags, ret, err);
}
