/* perf copies each CPU's buffer to the file in turn, and marks the end of each such round. When a
 * round has ended, nothing can still come that is older than the latest record of the round before.
 * So records wait in a queue for one round at most, and two arenas take turns at holding them. */
#include "perf/reader/perf_data.h"

#include "base/sort.h"
#include "perf/reader/perf_internal.h"

#define READ_SIZE (128 * KIB)
/* For a file that marks no rounds. */
#define MAX_ROUND_SIZE (256 * MIB)

/* What a step of reading came to, unless it failed. */
enum step {
	NEEDS_INPUT,
	GOES_ON,
	ROUND_ENDED
};

int perf_data_open(int fd, const char *name, struct perf_data **ret, struct symd_error *err)
{
	OWNED(perf_data) data = calloc(1, sizeof(*data));
	if (!data)
		return fail_memory(err, "opening a recording");
	data->fd = fd;
	data->name = name;
	int r = perf_read_header(data, err);
	if (data->out_of_memory)
		return fail_memory(err, "reading a recording's header");
	if (r == 0)
		*ret = MOVE(data);
	return r;
}

void perf_data_close(struct perf_data *data)
{
	if (!data)
		return;
	free(data->facts.events.items);
	arena_clear(&data->header);
	int_map_clear(&data->event_ids);
	int_map_clear(&data->build_ids);
	free(data->id_list.items);
	int_map_clear(&data->last_counts);
	int_map_clear(&data->untouched);
	int_map_clear(&data->last_file_positions);
	free(data->last_files.items);
	buffer_clear(&data->input.bytes);
	ZSTD_freeDStream(data->inflater);
	buffer_clear(&data->inflated.bytes);
	arena_clear(&data->rounds[0]);
	arena_clear(&data->rounds[1]);
	free(data->queue.items);
	perf_joiner_clear(&data->joiner);
	free(data);
}

const struct perf_facts *perf_data_facts(const struct perf_data *data)
{
	return &data->facts;
}

void perf_data_time_sleeps(struct perf_data *data)
{
	data->joiner.times_sleeps = true;
}

/* ---- Bytes ---- */

static size_t window_left(const struct perf_window *window)
{
	return window->bytes.size - window->taken;
}

/* Room for READ_SIZE more, or NULL. */
static uint8_t *window_advance(struct perf_window *window)
{
	if (window->taken)
		memmove(window->bytes.data, window->bytes.data + window->taken,
			window_left(window));
	window->bytes.size -= window->taken;
	window->taken = 0;
	return buffer_reserve(&window->bytes, READ_SIZE);
}

/* Returns 1, or 0 at the end. */
static int read_input(struct perf_data *data, struct symd_error *err)
{
	struct perf_facts *facts = &data->facts;
	uint8_t *to = window_advance(&data->input);
	if (!to)
		return fail_memory(err, "reading a recording");
	ssize_t got =
		TEMP_FAILURE_RETRY(read(data->fd, to, MIN(READ_SIZE, data->end - facts->position)));
	if (got < 0)
		return fail_errno(err, "cannot read %s", data->name);

	size_t skipped = MIN(data->to_skip, (size_t)got);
	data->input.bytes.size += (size_t)got;
	data->input.taken += skipped;
	data->to_skip -= skipped;
	facts->position += (uint64_t)got;
	if (got == 0)
		facts->cut_short |= window_left(&data->input) || window_left(&data->inflated) ||
				    (data->end != UINT64_MAX && facts->position < data->end);
	return got > 0;
}

/* All compressed records are pieces of one stream, which they cut anywhere. */
static int inflate_more(struct perf_data *data, struct symd_error *err)
{
	ZSTD_outBuffer out = {window_advance(&data->inflated), READ_SIZE, 0};
	if (!data->inflater)
		data->inflater = ZSTD_createDStream();
	if (!out.dst || !data->inflater)
		return fail_memory(err, "reading a recording");

	size_t code = ZSTD_decompressStream(data->inflater, &out, &data->deflated);
	if (ZSTD_isError(code))
		return fail_damaged(data, err, ZSTD_getErrorName(code));
	data->inflated.bytes.size += out.pos;
	data->inflater_has_more = out.pos == out.size || data->deflated.pos < data->deflated.size;
	return GOES_ON;
}

/* ---- Records ---- */

/* These act on the input, so they mean nothing within compressed data. */
static void take_framing_record(struct perf_data *data, uint32_t type, struct cursor *body)
{
	if (type == PERF_RECORD_HEADER_TRACING_DATA || type == PERF_RECORD_AUXTRACE) {
		uint64_t size = type == PERF_RECORD_AUXTRACE ? cursor_u64(body)
							     : align_up(cursor_u32(body), 8);
		size_t at_hand = MIN(size, window_left(&data->input));
		data->input.taken += at_hand;
		data->to_skip = size - at_hand;
	} else if (type == PERF_RECORD_COMPRESSED || type == PERF_RECORD_COMPRESSED2) {
		uint64_t size = type == PERF_RECORD_COMPRESSED2 ? cursor_u64(body) : UINT64_MAX;
		data->deflated = (ZSTD_inBuffer){body->at, MIN(size, cursor_left(body)), 0};
		data->inflater_has_more = true;
	}
}

static int take_record(struct perf_data *data, struct perf_window *window, struct symd_error *err)
{
	struct perf_event_header header;
	if (window_left(window) < sizeof(header))
		return NEEDS_INPUT;
	const uint8_t *start = window->bytes.data + window->taken;
	memcpy(&header, start, sizeof(header));
	if (header.size < sizeof(header))
		return fail_damaged(data, err, "a record is shorter than its header");
	if (window_left(window) < header.size)
		return NEEDS_INPUT;

	window->taken += header.size;
	struct cursor body =
		cursor_over(bytes_of(start + sizeof(header), header.size - sizeof(header)), false);
	if (header.type == PERF_RECORD_FINISHED_ROUND)
		return ROUND_ENDED;
	if (window == &data->input)
		take_framing_record(data, header.type, &body);
	int r = header.type < PERF_RECORD_HEADER_ATTR
			? perf_decode(data, &header, &body, err)
			: perf_take_header_record(data, &header, &body, err);
	if (data->out_of_memory)
		return fail_memory(err, "reading a recording");
	if (r < 0)
		return r;
	return data->rounds[data->round].allocated > MAX_ROUND_SIZE ? ROUND_ENDED : GOES_ON;
}

static int read_round(struct perf_data *data, struct symd_error *err)
{
	int r;
	do {
		r = take_record(data, &data->inflated, err);
		if (r == NEEDS_INPUT)
			r = data->inflater_has_more ? inflate_more(data, err)
						    : take_record(data, &data->input, err);
		if (r == NEEDS_INPUT)
			r = read_input(data, err);
	} while (r == GOES_ON);

	/* A crash can leave anything after the last good record of an unfinished file. */
	data->at_end = r == NEEDS_INPUT || (r == -EBADMSG && data->facts.cut_short);
	return data->at_end ? 0 : MIN(r, 0);
}

static int join_ready(struct perf_data *data, struct symd_error *err)
{
	perf_join_begin(&data->joiner, &data->facts);
	for (size_t i = 0; i < data->ready; i++)
		perf_join(&data->joiner, data->queue.items[i].record);
	if (data->at_end)
		perf_join_end(&data->joiner);
	return data->joiner.failed ? fail_memory(err, "reading a recording") : 0;
}

static int refill(struct perf_data *data, struct symd_error *err)
{
	data->queue.count -= data->ready;
	if (data->ready)
		memmove(data->queue.items, data->queue.items + data->ready,
			data->queue.count * sizeof(*data->queue.items));
	data->given = data->ready = data->joiner.due.count = 0;
	data->round ^= 1;
	arena_reset(&data->rounds[data->round]);

	int r = read_round(data, err);
	if (r < 0)
		return r;
	if (!sort_by_key(data->queue.items, data->queue.count, sizeof(*data->queue.items)))
		return fail_memory(err, "reading a recording");
	data->ready =
		count_keys_up_to(data->queue.items, data->queue.count, sizeof(*data->queue.items),
				 data->at_end ? UINT64_MAX : data->settled_ns);
	data->settled_ns = data->latest_ns;
	return join_ready(data, err);
}

bool perf_data_has_next(const struct perf_data *data)
{
	return data->given < data->joiner.due.count;
}

int perf_data_next(struct perf_data *data, const struct perf_record **ret, struct symd_error *err)
{
	while (!perf_data_has_next(data)) {
		int r = data->at_end ? 0 : refill(data, err);
		if (r < 0 || (data->at_end && !perf_data_has_next(data)))
			return r;
	}
	*ret = data->joiner.due.items[data->given++];
	return 1;
}
