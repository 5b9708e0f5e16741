/* perf's jitdump format: tools/perf/Documentation/jitdump-specification.txt in Linux. */
#include "libsymd/jit/jit.h"
#include "unwind/arch.h"

#define HEADER_SIZE 40
#define PREFIX_SIZE 16
#define LINE_ENTRY_SIZE 16 /* less its name */
#define FLAG_ARCH_TIMESTAMP 1

/* V8 marks its files so. It gives columns for discriminators, and shifts the addresses of lines by
 * the ELF header that `perf inject` is going to put before the code. */
#define V8_PADDING 0xdeadbeef
#define V8_LINE_SHIFT 0x40

enum record_type {
	CODE_LOAD,
	CODE_MOVE,
	CODE_DEBUG_INFO,
	CODE_CLOSE,
	CODE_UNWINDING_INFO,
};

static bool is_text(struct bytes bytes)
{
	for (size_t i = 0; i < bytes.size; i++)
		if (bytes.data[i] < ' ')
			return false;
	return true;
}

/* The script in a name such as "JS:*render /srv/view.js:12:3"; empty if there is none. */
static struct bytes script_of(const char *name)
{
	const char *start = strchr(name, ' '), *end = strrchr(name, ':');
	end = start && end > start ? memrchr(start, ':', (size_t)(end - start)) : NULL;
	return end ? bytes_of(start + 1, (size_t)(end - start - 1)) : (struct bytes){0};
}

/* Some releases of V8, as in Node.js 20, write freed memory for a script's name. It has the right
 * length, so where all entries have that of the function's own script, they are given its name. */
static void repair_names(uint8_t *entries, size_t size, uint64_t count, const char *function)
{
	struct bytes script = script_of(function);
	size_t stride = LINE_ENTRY_SIZE + script.size + 1;
	if (!script.size || count > size / stride || size - count * stride >= 8)
		return;

	uint8_t *name = entries + LINE_ENTRY_SIZE;
	for (size_t i = 0; i < count; i++, name += stride)
		if (!is_text(bytes_of(name, script.size)))
			memcpy(name, script.data, script.size);
}

/* Lines of which one makes no sense are all left out. */
static int read_lines(struct jit_feed *feed, const struct symd_jit_symbol *symbol,
		      struct symd_error *err)
{
	struct cursor c = cursor_over(buffer_bytes(&feed->debug_info), feed->big_endian);
	feed->lines.count = feed->debug_info.size = 0;
	uint64_t count = cursor_u64(&c) == symbol->start ? cursor_u64(&c) : 0;
	if (feed->from_v8 && count)
		repair_names((uint8_t *)c.at, cursor_left(&c), count, symbol->name);

	for (const char *file = ""; count; count--) {
		struct symd_jit_line line = {.offset = cursor_u64(&c) - symbol->start};
		line.line = cursor_u32(&c);
		uint32_t discriminator = cursor_u32(&c);
		const char *name = cursor_string(&c);
		line.file = file = strcmp(name, "\xff") == 0 ? file : name;
		line.column = feed->from_v8 ? discriminator : 0;
		line.offset -= feed->from_v8 ? V8_LINE_SHIFT : 0;
		if (c.overrun || line.offset > symbol->size ||
		    !is_text(bytes_of(file, strlen(file)))) {
			feed->lines.count = 0;
			break;
		}
		if (!array_push(&feed->lines, line))
			return fail_memory(err, "reading a jitdump");
	}
	return 0;
}

/* The record holds an .eh_frame, and then an .eh_frame_hdr, which is not needed. */
static void take_unwinding_info(struct jit_feed *feed, struct cursor *c)
{
	uint64_t size = cursor_u64(c);
	uint64_t header_size = cursor_u64(c);
	cursor_skip(c, 8); /* mapped_size */
	feed->eh_frame.size = 0;
	if (header_size <= size && size <= cursor_left(c))
		buffer_append(&feed->eh_frame, c->at, size - header_size);
}

static bool can_unwind(const struct jit_feed *feed, const struct jit_records *records)
{
	const struct arch *arch = arch_find(feed->machine);
	return arch && arch->word_size == 8 && !feed->big_endian &&
	       (!records->machine || records->machine == feed->machine);
}

/* `code` is the rest of the code's own record. Leaves `*ret` alone if it has no use for one. */
static int claim_eh_frame(struct jit_feed *feed, struct jit_records *records, uint64_t code_size,
			  const struct cursor *code, const struct jit_record **ret,
			  struct symd_error *err)
{
	struct bytes eh_frame = buffer_bytes(&feed->eh_frame);
	feed->eh_frame.size = 0;
	if (feed->eh_frame.failed)
		return fail_memory(err, "reading a jitdump");
	if (!eh_frame.size || !code_size || code_size > cursor_left(code) ||
	    !can_unwind(feed, records))
		return 0;
	records->machine = (uint16_t)feed->machine;
	*ret = jit_records_add(records, eh_frame, (uint32_t)code_size);
	return *ret ? 0 : fail_memory(err, "reading a jitdump");
}

static int load_code(struct jit_feed *feed, struct symd_jit *jit, struct cursor *c,
		     struct symd_error *err)
{
	cursor_skip(c, 16); /* pid, tid, vma */
	struct symd_jit_symbol symbol = {.start = cursor_u64(c)};
	symbol.size = cursor_u64(c);
	cursor_skip(c, 8); /* code_index */
	symbol.name = cursor_string(c);
	if (c->overrun)
		return 0;

	const struct jit_record *record = NULL;
	int r = claim_eh_frame(feed, &jit->records, symbol.size, c, &record, err);
	if (r < 0 || feed->reads_ahead || (r = read_lines(feed, &symbol, err)) < 0)
		return r;
	symbol.lines = feed->lines.items;
	symbol.line_count = feed->lines.count;
	return jit_add_code(jit, &symbol, record, err);
}

static int move_code(struct symd_jit *jit, struct cursor *c, struct symd_error *err)
{
	cursor_skip(c, 16); /* pid, tid, vma */
	uint64_t from = cursor_u64(c);
	uint64_t to = cursor_u64(c);
	int r = c->overrun ? 0 : symd_jit_move(jit, from, to, err);
	return r == -ENOENT ? 0 : r;
}

static int take_record(struct jit_feed *feed, struct symd_jit *jit, struct cursor *c,
		       uint64_t until_ns, struct symd_error *err)
{
	c->big_endian = feed->big_endian;
	uint32_t type = cursor_u32(c);
	uint32_t size = cursor_u32(c);
	uint64_t time_ns = cursor_u64(c);
	if (!c->overrun && feed->has_clock && time_ns > until_ns)
		return FEED_AHEAD;
	if (!c->overrun && size < PREFIX_SIZE)
		return fail(err, EBADMSG, "%s has a record of %u bytes", feed->name, size);
	struct cursor body = cursor_slice(c, size - PREFIX_SIZE);
	if (c->overrun)
		return 0;

	int r = 0;
	if (type == CODE_LOAD) {
		r = load_code(feed, jit, &body, err);
	} else if (type == CODE_MOVE && !feed->reads_ahead) {
		r = move_code(jit, &body, err);
	} else if (type == CODE_DEBUG_INFO) {
		feed->debug_info.size = 0;
		buffer_append(&feed->debug_info, body.at, cursor_left(&body));
	} else if (type == CODE_UNWINDING_INFO) {
		take_unwinding_info(feed, &body);
	}
	if (body.overrun)
		return fail(err, EBADMSG, "%s has a record that is cut short", feed->name);
	return r < 0 ? r : 1;
}

int jitdump_take_header(struct jit_feed *feed, UNUSED struct symd_jit *jit, struct cursor *c,
			UNUSED uint64_t until_ns, struct symd_error *err)
{
	c->big_endian = feed->big_endian = cursor_u32(c) != JITDUMP_MAGIC;
	uint32_t version = cursor_u32(c);
	uint32_t size = cursor_u32(c);
	feed->machine = cursor_u32(c);
	feed->from_v8 = cursor_u32(c) == V8_PADDING;
	cursor_skip(c, 12); /* pid, timestamp */
	feed->has_clock = !(cursor_u64(c) & FLAG_ARCH_TIMESTAMP);
	if (!c->overrun && (version > 2 || size < HEADER_SIZE))
		return fail(err, EBADMSG, "%s is a jitdump of an unknown version, %u", feed->name,
			    version);
	cursor_skip(c, size - HEADER_SIZE);
	if (c->overrun)
		return 0;
	feed->take = take_record;
	return 1;
}
