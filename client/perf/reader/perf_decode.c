/* The kernel's records. What one holds depends on its event's `sample_type`. */
#include <elf.h>
#include <sys/mman.h>

#include "elf/mapped_path.h"
#include "perf/reader/perf_events.h"
#include "perf/reader/perf_internal.h"

/* Newer than some headers. */
#define BRANCH_COUNTERS (1 << 19)
#define RECORD_CALLCHAIN_DEFERRED 22

struct decoding {
	struct perf_data *data;
	const struct perf_event_attr *attr;
	uint16_t misc;
	struct cursor *c;
	struct arena *arena; /* for what the record points to */
	struct bytes counts; /* those that a sample of "-e '{a,b}:S'" has read; or empty */
	size_t count_size;   /* of each, which starts with its value */
	size_t id_offset;
};

/* The size of those of these 64-bit fields that `bits` has. */
static size_t words(uint64_t bits, uint64_t fields)
{
	return sizeof(uint64_t) * count_bits(bits & fields);
}

static uint64_t field(struct decoding *d, uint64_t bit)
{
	return d->attr->sample_type & bit ? cursor_u64(d->c) : 0;
}

static struct bytes keep(struct decoding *d, struct bytes bytes)
{
	void *copy = bytes.size ? arena_alloc(d->arena, bytes.size) : NULL;
	d->data->out_of_memory |= bytes.size && !copy;
	return copy ? bytes_of(memcpy(copy, bytes.data, bytes.size), bytes.size)
		    : (struct bytes){0};
}

static const char *keep_string(struct decoding *d)
{
	const char *text = cursor_string(d->c);
	return (const char *)keep(d, bytes_of(text, strlen(text) + 1)).data;
}

static struct bytes take_array(struct cursor *c, uint64_t count, size_t item_size)
{
	return cursor_bytes(c, MIN(count, cursor_left(c) + 1) * item_size);
}

/* perf sees to it that the id has one place in the records of all events. */
static uint32_t find_event(const struct perf_data *data, bool is_sample, struct cursor c)
{
	uint64_t type = data->facts.events.items->attr.sample_type;
	if (data->facts.events.count == 1 || !(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
		return 0;

	uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
	uint64_t after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	if (type & PERF_SAMPLE_IDENTIFIER)
		before = after = 0;
	cursor_skip(&c, is_sample ? words(type, before) : cursor_left(&c) - words(type, after) - 8);
	return (uint32_t)int_map_get(&data->event_ids, cursor_u64(&c) + 1);
}

/* Any record but a sample ends with a few of a sample's fields. */
static void decode_end(const struct decoding *d, struct perf_record *record)
{
	uint64_t type = d->attr->sample_id_all ? d->attr->sample_type : 0;
	uint64_t fields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
			  PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
	struct cursor c = *d->c;
	cursor_skip(&c, cursor_left(&c) - words(type, fields));
	if (type & PERF_SAMPLE_TID) {
		record->pid = cursor_u32(&c);
		record->tid = cursor_u32(&c);
	}
	record->time_ns = type & PERF_SAMPLE_TIME ? cursor_u64(&c) : 0;
}

static const uint64_t *keep_addresses(struct decoding *d, struct cursor *c, uint64_t count,
				      size_t *ret_count)
{
	struct bytes addresses = keep(d, take_array(c, count, sizeof(uint64_t)));
	*ret_count = addresses.size / sizeof(uint64_t);
	return (const void *)addresses.data;
}

/* ---- Samples ---- */

/* A group has its times before all values, and a lone counter between its value and its id. */
static void decode_counts(struct decoding *d)
{
	uint64_t format = d->attr->read_format;
	bool is_group = format & PERF_FORMAT_GROUP;
	uint64_t count = is_group ? cursor_u64(d->c) : 1;
	size_t times =
		words(format, PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
	cursor_skip(d->c, is_group ? times : 0);

	d->id_offset = sizeof(uint64_t) + (is_group ? 0 : times);
	d->count_size = d->id_offset + words(format, PERF_FORMAT_ID | PERF_FORMAT_LOST);
	struct bytes counts = take_array(d->c, count, d->count_size);
	if (format & PERF_FORMAT_ID)
		d->counts = counts;
}

static void decode_branches(struct decoding *d, struct perf_sample *sample)
{
	uint64_t count = cursor_u64(d->c);
	cursor_skip(d->c, words(d->attr->branch_sample_type, PERF_SAMPLE_BRANCH_HW_INDEX));
	struct bytes entries = keep(d, take_array(d->c, count, sizeof(*sample->branches)));
	sample->branches = (const void *)entries.data;
	sample->branch_count = entries.size / sizeof(*sample->branches);
	take_array(d->c, count, words(d->attr->branch_sample_type, BRANCH_COUNTERS));
}

static void decode_user_state(struct decoding *d, struct perf_sample *sample)
{
	if ((sample->registers_abi = field(d, PERF_SAMPLE_REGS_USER)))
		sample->registers =
			keep(d, cursor_bytes(d->c, words(d->attr->sample_regs_user, UINT64_MAX)));

	struct bytes room = cursor_bytes(d->c, field(d, PERF_SAMPLE_STACK_USER));
	uint64_t used = room.size ? cursor_u64(d->c) : 0;
	sample->user_stack = keep(d, bytes_of(room.data, MIN(used, room.size)));
}

/* What --off-cpu's BPF program writes is of the thread that wakes, not of the one that runs. */
static void decode_raw(struct decoding *d, struct perf_record *record)
{
	struct perf_sample *sample = &record->sample;
	struct cursor raw = cursor_slice(d->c, cursor_u32(d->c));
	if (!perf_event_is_off_cpu(&d->data->facts.events.items[sample->event]))
		return;
	record->pid = cursor_u32(&raw);
	record->tid = cursor_u32(&raw);
	sample->period = cursor_u64(&raw);
	sample->chain = keep_addresses(d, &raw, cursor_u64(&raw), &sample->chain_count);
	sample->ip = sample->chain_count > 1 ? sample->chain[1] : 0;
	sample->in_kernel = false;
	if (raw.overrun)
		cursor_fail(d->c);
}

static void decode_sample(struct decoding *d, struct perf_record *record)
{
	struct perf_sample *sample = &record->sample;
	uint64_t type = d->attr->sample_type;
	record->kind = PERF_IS_SAMPLE;
	sample->in_kernel = (d->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
	field(d, PERF_SAMPLE_IDENTIFIER);
	sample->ip = field(d, PERF_SAMPLE_IP);
	uint64_t ids = field(d, PERF_SAMPLE_TID);
	record->pid = (uint32_t)ids;
	record->tid = (uint32_t)(ids >> 32);
	record->time_ns = field(d, PERF_SAMPLE_TIME);
	cursor_skip(d->c, words(type, PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
	sample->cpu = (uint32_t)field(d, PERF_SAMPLE_CPU);
	sample->period = type & PERF_SAMPLE_PERIOD ? cursor_u64(d->c)
			 : d->attr->freq           ? 1
						   : d->attr->sample_period;
	if (type & PERF_SAMPLE_READ)
		decode_counts(d);

	sample->chain =
		keep_addresses(d, d->c, field(d, PERF_SAMPLE_CALLCHAIN), &sample->chain_count);
	if (type & PERF_SAMPLE_RAW)
		decode_raw(d, record);
	if (type & PERF_SAMPLE_BRANCH_STACK)
		decode_branches(d, sample);
	decode_user_state(d, sample);
}

/* ---- The others ---- */

static void decode_ids(struct decoding *d, enum perf_record_kind kind, struct perf_record *record)
{
	record->kind = kind;
	record->pid = cursor_u32(d->c);
	record->tid = cursor_u32(d->c);
}

static void decode_file_identity(struct decoding *d, struct perf_mapping *mapping)
{
	if (d->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		uint8_t size = (uint8_t)cursor_u32(d->c);
		struct bytes room = cursor_bytes(d->c, BUILD_ID_ROOM);
		mapping->build_id = keep(d, bytes_of(room.data, MIN(size, room.size)));
	} else {
		mapping->device = cursor_u64(d->c);
		mapping->inode = cursor_u64(d->c);
		mapping->inode_generation = cursor_u64(d->c);
	}
	mapping->executable = cursor_u64(d->c) & PROT_EXEC;
}

static void decode_mapping(struct decoding *d, bool has_identity, struct perf_record *record)
{
	struct perf_mapping *mapping = &record->mapping;
	decode_ids(d, PERF_IS_MAPPING, record);
	mapping->start = cursor_u64(d->c);
	mapping->size = cursor_u64(d->c);
	mapping->file_offset = cursor_u64(d->c);
	if (has_identity)
		decode_file_identity(d, mapping);
	/* perf leaves out the protection of the kernel's own mappings. */
	if (!has_identity || record->pid == PERF_KERNEL_PID)
		mapping->executable = !(d->misc & PERF_RECORD_MISC_MMAP_DATA);
	mapping->path = keep_string(d);
	if (!mapping->path)
		return;
	uint32_t machine = d->data->facts.machine;
	mapping->path = mapped_path_by_class(mapping->path, mapping->start,
					     machine == EM_X86_64 || machine == EM_AARCH64);
	if (!mapping->build_id.size)
		mapping->build_id = perf_build_id_of(d->data, mapping->path);
}

static void decode_task(struct decoding *d, enum perf_record_kind kind, struct perf_record *record)
{
	record->kind = kind;
	record->pid = cursor_u32(d->c);
	record->fork.parent_pid = cursor_u32(d->c);
	record->tid = cursor_u32(d->c);
	record->fork.parent_tid = cursor_u32(d->c);
	record->fork.is_synthetic = d->misc & PERF_RECORD_MISC_FORK_EXEC;
}

static void decode_kernel_symbol(struct decoding *d, struct perf_record *record)
{
	record->kind = PERF_IS_KERNEL_SYMBOL;
	record->kernel_symbol.start = cursor_u64(d->c);
	record->kernel_symbol.size = cursor_u32(d->c);
	record->kernel_symbol.is_bpf = cursor_u16(d->c) == PERF_RECORD_KSYMBOL_TYPE_BPF;
	if (!(cursor_u16(d->c) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER))
		record->kernel_symbol.name = keep_string(d);
}

static void decode_deferred_chain(struct decoding *d, struct perf_record *record)
{
	struct perf_deferred_chain *chain = &record->deferred_chain;
	record->kind = PERF_IS_DEFERRED_CHAIN;
	chain->cookie = cursor_u64(d->c);
	chain->addresses = keep_addresses(d, d->c, cursor_u64(d->c), &chain->count);
}

static bool decode_body(struct decoding *d, uint32_t type, struct perf_record *record)
{
	switch (type) {
	case PERF_RECORD_SAMPLE:
		decode_sample(d, record);
		return true;
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		decode_mapping(d, type == PERF_RECORD_MMAP2, record);
		return true;
	case PERF_RECORD_COMM:
		decode_ids(d, PERF_IS_COMM, record);
		record->comm.name = keep_string(d);
		record->comm.is_exec = d->misc & PERF_RECORD_MISC_COMM_EXEC;
		return true;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		decode_task(d, type == PERF_RECORD_FORK ? PERF_IS_FORK : PERF_IS_EXIT, record);
		return true;
	case PERF_RECORD_KSYMBOL:
		decode_kernel_symbol(d, record);
		return true;
	case RECORD_CALLCHAIN_DEFERRED:
		decode_deferred_chain(d, record);
		return true;
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		record->kind = PERF_IS_SWITCH_IN;
		return d->data->joiner.times_sleeps && !(d->misc & PERF_RECORD_MISC_SWITCH_OUT);
	case PERF_RECORD_LOST:
		record->kind = PERF_IS_LOSS;
		cursor_skip(d->c, 8); /* id */
		record->lost_count = cursor_u64(d->c);
		return true;
	default:
		return false;
	}
}

/* ---- The queue ---- */

static void enqueue(struct perf_data *data, const struct perf_record *record)
{
	struct perf_record *copy = arena_alloc(&data->rounds[data->round], sizeof(*copy));
	if (copy && array_push(&data->queue, (struct perf_queued){record->time_ns, copy}))
		*copy = *record;
	else
		data->out_of_memory = true;
	data->latest_ns = MAX(data->latest_ns, record->time_ns);
}

/* As in perf, it is a sample of each counter that has risen, with that rise for its period. Each
 * thread that inherits a counter has its own, which starts anew if the tid is used again. */
static void enqueue_counts(const struct decoding *d, struct perf_record *record)
{
	for (size_t at = 0; at < d->counts.size; at += d->count_size) {
		uint64_t value = load_u64(d->counts.data + at);
		uint64_t key = add_saturating(load_u64(d->counts.data + at + d->id_offset), 1);
		const uint64_t counter[] = {key, d->attr->inherit ? record->tid : 0};
		uint64_t *last =
			int_map_at(&d->data->last_counts, hash_bytes(counter, sizeof(counter)) | 1);
		d->data->out_of_memory |= !last;
		if (!last || value == *last)
			continue;
		record->sample.event = (uint32_t)int_map_get(&d->data->event_ids, key);
		record->sample.period = value > *last ? value - *last : value;
		*last = value;
		enqueue(d->data, record);
	}
}

/* False for a record that is of no interest. */
static bool decode(struct decoding *d, uint32_t type, struct perf_record *record)
{
	bool is_sample = type == PERF_RECORD_SAMPLE;
	uint32_t event = find_event(d->data, is_sample, *d->c);
	d->attr = &d->data->facts.events.items[event].attr;
	memset(record, 0, sizeof(*record));
	if (is_sample)
		record->sample.event = event;
	else
		decode_end(d, record);
	return decode_body(d, type, record);
}

bool perf_peek(struct perf_data *data, const struct perf_event_header *header, struct cursor body,
	       struct arena *arena, struct perf_record *ret)
{
	struct decoding d = {.data = data, .misc = header->misc, .c = &body, .arena = arena};
	return decode(&d, header->type, ret) && !body.overrun && !data->out_of_memory;
}

int perf_decode(struct perf_data *data, const struct perf_event_header *header, struct cursor *body,
		struct symd_error *err)
{
	if (data->facts.events.count == 0)
		return fail_damaged(data, err, "a record comes before any event is described");

	struct decoding d = {
		.data = data, .misc = header->misc, .c = body, .arena = &data->rounds[data->round]};
	struct perf_record record;
	bool known = decode(&d, header->type, &record);
	if (body->overrun)
		return fail_damaged(data, err, "a record is too short for its fields");
	if (known && record.kind == PERF_IS_MAPPING && !data->out_of_memory)
		record.mapping.was_replaced = perf_was_replaced(data, &record);
	if (d.counts.size)
		enqueue_counts(&d, &record);
	else if (known)
		enqueue(data, &record);
	return 0;
}
