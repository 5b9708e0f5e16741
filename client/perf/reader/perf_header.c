/* The events of a recording, and its "features": facts about the machine and its binaries. */
#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "perf/reader/perf_internal.h"

#define PIPE_HEADER_SIZE 16
#define FILE_HEADER_SIZE 104
#define SECTION_SIZE 16
#define MAX_SECTION_SIZE (256 * MIB)
#define MISC_BUILD_ID_SIZE (1 << 15)
#define EVENT_UPDATE_NAME 2

enum feature {
	FEATURE_BUILD_ID = 2,
	FEATURE_OSRELEASE = 4,
	FEATURE_ARCH = 6,
	FEATURE_EVENT_DESC = 12,
	FEATURE_SAMPLE_TIME = 21,
	FEATURE_DIR_FORMAT = 24,
};

/* ---- Events ---- */

/* For a recording that lost the names, which are at its end. */
static const char *default_name(struct perf_data *data, const struct perf_event_attr *attr)
{
	if (attr->type == PERF_TYPE_HARDWARE && (uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES)
		return "cycles";
	if (attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK)
		return attr->config == PERF_COUNT_SW_CPU_CLOCK ? "cpu-clock" : "task-clock";
	return arena_printf(&data->header, "event-%u-%#jx", attr->type, (uintmax_t)attr->config);
}

static int add_event(struct perf_data *data, struct bytes attr, struct cursor *ids,
		     struct symd_error *err)
{
	struct perf_event event = {0};
	if (attr.size < PERF_ATTR_SIZE_VER0)
		return fail_damaged(data, err, "an event's description is too short");
	memcpy(&event.attr, attr.data, MIN(attr.size, sizeof(event.attr)));
	event.name = default_name(data, &event.attr);
	data->out_of_memory |= !event.name || !array_push(&data->facts.events, event);

	while (cursor_left(ids) >= sizeof(uint64_t)) {
		uint64_t *index = int_map_at(&data->event_ids, add_saturating(cursor_u64(ids), 1));
		data->out_of_memory |= !index;
		if (index)
			*index = data->facts.events.count - 1;
	}
	return 0;
}

static const char *keep_text(struct perf_data *data, const char *text)
{
	const char *copy = arena_string(&data->header, text, strlen(text));
	data->out_of_memory |= !copy;
	return copy;
}

static void name_event(struct perf_data *data, size_t index, const char *name)
{
	if (index < data->facts.events.count && *name)
		data->facts.events.items[index].name = keep_text(data, name);
}

/* ---- Features. One that is damaged gives what it can: the samples do not depend on it. ---- */

static const char *sized_string(struct cursor *c)
{
	struct cursor room = cursor_slice(c, cursor_u32(c));
	return cursor_string(&room);
}

static uint64_t path_key(const char *path)
{
	return hash_bytes(path,
			  strlen(starts_with(path, PERF_KERNEL_NAME) ? PERF_KERNEL_NAME : path)) |
	       1;
}

struct bytes perf_build_id_of(const struct perf_data *data, const char *path)
{
	uint64_t position = int_map_get(&data->build_ids, path_key(path));
	return position ? data->id_list.items[position - 1] : (struct bytes){0};
}

static void take_build_id(struct perf_data *data, uint16_t misc, struct cursor *c)
{
	cursor_skip(c, 4); /* pid */
	struct bytes id = cursor_bytes(c, BUILD_ID_ROOM);
	uint8_t size = (uint8_t)cursor_u32(c);
	const char *path = cursor_string(c);
	if (c->overrun)
		return;

	id.size = misc & MISC_BUILD_ID_SIZE ? MIN(size, BUILD_ID_ROOM) : BUILD_ID_ROOM;
	id.data = (const uint8_t *)arena_string(&data->header, id.data, id.size);
	uint64_t *position = int_map_at(&data->build_ids, path_key(path));
	data->out_of_memory |= !id.data || !position || !array_push(&data->id_list, id);
	if (data->out_of_memory)
		return;
	/* A path that held two builds in turn tells neither. */
	if (*position && !bytes_equal(data->id_list.items[*position - 1], id))
		array_last(&data->id_list)->size = 0;
	*position = data->id_list.count;
}

static void take_build_ids(struct perf_data *data, struct cursor *c)
{
	while (cursor_left(c)) {
		cursor_skip(c, 4); /* type */
		uint16_t misc = cursor_u16(c);
		struct cursor body =
			cursor_slice(c, cursor_u16(c) - sizeof(struct perf_event_header));
		take_build_id(data, misc, &body);
	}
}

static void take_event_names(struct perf_data *data, struct cursor *c)
{
	uint32_t count = cursor_u32(c), attr_size = cursor_u32(c);
	for (uint32_t i = 0; i < count && !c->overrun; i++) {
		cursor_skip(c, attr_size);
		uint64_t id_count = cursor_u32(c);
		name_event(data, i, sized_string(c));
		cursor_skip(c, id_count * sizeof(uint64_t));
	}
}

static uint32_t machine_of(const char *uname_machine)
{
	static const struct {
		const char *name;
		uint32_t machine;
	} machines[] = {
		{"x86_64", EM_X86_64}, {"aarch64", EM_AARCH64}, {"i686", EM_386},
		{"i386", EM_386},      {"riscv64", EM_RISCV},   {"arm", EM_ARM},
		{"ppc64", EM_PPC64},   {"s390", EM_S390},
	};
	for (size_t i = 0; i < COUNT_OF(machines); i++)
		if (starts_with(uname_machine, machines[i].name))
			return machines[i].machine;
	return EM_NONE;
}

static void take_sample_times(struct perf_facts *facts, struct cursor *c)
{
	facts->first_sample_ns = cursor_u64(c);
	facts->last_sample_ns = cursor_u64(c);
	if (facts->last_sample_ns >= PERF_NO_TIME)
		facts->last_sample_ns = 0;
}

static void take_feature(struct perf_data *data, uint64_t feature, struct cursor *c)
{
	if (feature == FEATURE_BUILD_ID)
		take_build_ids(data, c);
	else if (feature == FEATURE_EVENT_DESC)
		take_event_names(data, c);
	else if (feature == FEATURE_SAMPLE_TIME)
		take_sample_times(&data->facts, c);
	else if (feature == FEATURE_OSRELEASE)
		data->facts.release = keep_text(data, sized_string(c));
	else if (feature == FEATURE_ARCH)
		data->facts.machine = machine_of(sized_string(c));
}

int perf_take_header_record(struct perf_data *data, const struct perf_event_header *header,
			    struct cursor *body, struct symd_error *err)
{
	if (header->type == PERF_RECORD_HEADER_ATTR) {
		struct cursor ahead = *body;
		cursor_skip(&ahead, offsetof(struct perf_event_attr, size));
		return add_event(data, cursor_bytes(body, cursor_u32(&ahead)), body, err);
	}
	if (header->type == PERF_RECORD_HEADER_BUILD_ID) {
		take_build_id(data, header->misc, body);
	} else if (header->type == PERF_RECORD_HEADER_FEATURE) {
		take_feature(data, cursor_u64(body), body);
	} else if (header->type == PERF_RECORD_EVENT_UPDATE &&
		   cursor_u64(body) == EVENT_UPDATE_NAME) {
		size_t index = int_map_get(&data->event_ids, cursor_u64(body) + 1);
		name_event(data, index, cursor_string(body));
	}
	return 0;
}

/* ---- A file's header ---- */

/* Reads the section that `c` describes next; empty if the file ends before it does. */
static int read_section(struct perf_data *data, struct cursor *c, struct buffer *out,
			struct cursor *ret, struct symd_error *err)
{
	uint64_t offset = cursor_u64(c), size = cursor_u64(c);
	if (offset > data->facts.size || size > MIN(data->facts.size - offset, MAX_SECTION_SIZE))
		size = 0;
	uint8_t *to = buffer_reserve(out, size);
	if (!to)
		return fail_memory(err, "reading a recording's header");
	ssize_t got = size ? pread(data->fd, to, size, (off_t)offset) : 0;
	if (got < 0)
		return fail_errno(err, "cannot read %s", data->name);
	*ret = cursor_over(bytes_of(to, (size_t)got), false);
	return 0;
}

static int read_events(struct perf_data *data, struct cursor *header, struct symd_error *err)
{
	SCOPED(buffer) table = {0};
	SCOPED(buffer) id_bytes = {0};
	struct cursor entries, ids;
	uint64_t entry_size = cursor_u64(header);
	int r = read_section(data, header, &table, &entries, err);
	while (r == 0 && cursor_left(&entries)) {
		struct bytes attr = cursor_bytes(&entries, entry_size - SECTION_SIZE);
		if ((r = read_section(data, &entries, &id_bytes, &ids, err)) == 0)
			r = add_event(data, attr, &ids, err);
	}
	if (r == 0 && data->facts.events.count == 0)
		return fail(err, EBADMSG, "%s is cut short: it describes no event", data->name);
	return r;
}

/* A table after the records has a section for each bit. */
static int read_features(struct perf_data *data, uint64_t bits, struct symd_error *err)
{
	SCOPED(buffer) table_bytes = {0};
	SCOPED(buffer) bytes = {0};
	const uint64_t position[] = {data->end, SECTION_SIZE * (uint64_t)count_bits(bits)};
	struct cursor where = cursor_over(bytes_of(position, sizeof(position)), false), table,
		      section;
	int r = read_section(data, &where, &table_bytes, &table, err);
	for (; r == 0 && bits; bits &= bits - 1)
		if ((r = read_section(data, &table, &bytes, &section, err)) == 0 &&
		    cursor_left(&section))
			take_feature(data, trailing_zeros(bits), &section);
	return r;
}

static int read_file_header(struct perf_data *data, struct symd_error *err)
{
	uint8_t bytes[FILE_HEADER_SIZE];
	if (pread(data->fd, bytes, sizeof(bytes), 0) != sizeof(bytes))
		return errno == ESPIPE ? fail(err, ESPIPE,
					      "%s is a file's recording in a pipe: name the file, "
					      "or record with -o -",
					      data->name)
				       : fail(err, EBADMSG, "%s is cut short within its header",
					      data->name);

	struct cursor c = cursor_over(bytes_of(bytes, sizeof(bytes)), false);
	cursor_skip(&c, PIPE_HEADER_SIZE);
	int r = read_events(data, &c, err);
	uint64_t start = cursor_u64(&c), size = cursor_u64(&c);
	cursor_skip(&c, SECTION_SIZE); /* event types, long unused */
	uint64_t features = cursor_u64(&c);
	if (r < 0)
		return r;
	if (size && features >> FEATURE_DIR_FORMAT & 1)
		return fail(err, ENOTSUP,
			    "%s was recorded with --threads, which is not read; record without it",
			    data->name);
	if (lseek(data->fd, (off_t)start, SEEK_SET) < 0)
		return fail_damaged(data, err, "its records start nowhere");

	/* perf fills in the size when it ends in good order. */
	data->facts.position = start;
	data->facts.cut_short = size == 0;
	data->end = size ? add_saturating(start, size) : UINT64_MAX;
	data->unscanned_start = start;
	return size ? read_features(data, features, err) : 0;
}

static uint64_t statx_ns(struct statx_timestamp time)
{
	return timespec_ns((struct timespec){.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec});
}

int perf_read_header(struct perf_data *data, struct symd_error *err)
{
	struct statx st;
	if (statx(data->fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &st) == 0 &&
	    S_ISREG(st.stx_mode)) {
		data->facts.size = st.stx_size;
		data->facts.modified_unix_ns = statx_ns(st.stx_mtime);
		data->facts.created_unix_ns =
			st.stx_mask & STATX_BTIME ? statx_ns(st.stx_btime) : 0;
	}

	uint8_t start[PIPE_HEADER_SIZE] = {0};
	for (ssize_t got = 1; got && data->facts.position < sizeof(start);
	     data->facts.position += (size_t)got)
		if ((got = read(data->fd, start + data->facts.position,
				sizeof(start) - data->facts.position)) < 0)
			return fail_errno(err, "cannot read %s", data->name);

	if (memcmp(start, "2ELIFREP", 8) == 0)
		return fail(err, ENOTSUP, "%s is from a big-endian machine", data->name);
	if (memcmp(start, "PERFILE2", 8) != 0)
		return fail(err, EBADMSG, "%s is %s", data->name,
			    data->facts.position ? "not a perf.data file" : "empty");
	data->end = UINT64_MAX;
	errno = 0;
	return load_u64(start + 8) == PIPE_HEADER_SIZE ? 0 : read_file_header(data, err);
}
