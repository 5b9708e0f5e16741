/* Threads demangle the names in batches. The batches are then written in order, each distinct name
 * once: a constructor's variants and a static function's copies all read alike. */
#include "convert/names/demangle.h"

#include "base/hash.h"
#include "convert/builders/parallel.h"
#include "convert/names/guard.h"
#include "convert/names/source_name.h"

#define BATCH_SIZE 256
#define WRITE_SIZE (256 * KIB)
/* Fewer do not repay the start of a thread. */
#define BATCHES_PER_THREAD 16

/* The source name of a symbol or a function. */
struct source_name {
	size_t start; /* in its batch */
	size_t size;  /* with the NUL; 0 if the name stays as it is */
	uint64_t hash;
};

struct demangler {
	const struct part *parent;
	bool is_short;
	uint32_t count;
	struct source_name *names;
	struct buffer *batches;
	struct task_queue queue; /* of the batches */
};

static void demangler_clear(struct demangler *demangler)
{
	for (size_t i = 0; demangler->batches && i < demangler->queue.count; i++)
		buffer_clear(&demangler->batches[i]);
	free(demangler->batches);
	free(demangler->names);
}

/* ---- Demangling ---- */

/* Appends the function's name, mangled if need be, after those of all that it is declared in. */
static void append_function(const struct demangler *demangler, uint32_t function,
			    struct buffer *out)
{
	const struct lines_part *lines = &demangler->parent->lines;
	uint32_t chain[LINES_MAX_QUALIFIERS + 1];
	size_t count = 0, start = out->size;
	for (; function && count < COUNT_OF(chain); count++) {
		chain[count] = function;
		function = table_get32(&lines->functions, function, FUNCTION_QUALIFIER);
	}

	while (count-- && out->size - start <= MAX_SOURCE_NAME_SIZE) {
		struct name_request request = {
			.name = (const char *)lines->strings.data +
				table_get(&lines->functions, chain[count], FUNCTION_NAME),
			.language = count ? LANGUAGE_CXX : function_language(lines, chain[count]),
			.is_short = demangler->is_short,
			.is_qualifier = count > 0,
		};
		if (!source_name_append(&request, out))
			buffer_append_text(out, request.name);
		buffer_append_text(out, count ? "::" : "");
	}
}

/* Returns the item's own name, or NULL if it needs no other. */
static const char *append_item(const struct demangler *demangler, uint32_t index,
			       struct buffer *out)
{
	const struct part *parent = demangler->parent;
	if (parent->header->kind == PART_SYMBOLS) {
		struct name_request request = {
			.name = symbol_string(&parent->symbols, index, SYMBOL_NAME),
			.is_short = demangler->is_short,
		};
		return request.name && source_name_append(&request, out) ? request.name : NULL;
	}

	const struct table *functions = &parent->lines.functions;
	if (table_get(functions, index, FUNCTION_IS_QUALIFIER))
		return NULL;
	append_function(demangler, index, out);
	return string_or_null(parent->lines.strings, table_get(functions, index, FUNCTION_NAME));
}

static struct source_name demangle_item(const struct demangler *demangler, uint32_t index,
					struct buffer *batch)
{
	size_t start = batch->size;
	const char *own = append_item(demangler, index, batch);
	buffer_append_char(batch, '\0');
	size_t size = batch->size - start;
	if (!own || batch->failed || size > MAX_SOURCE_NAME_SIZE + 1 ||
	    strcmp((const char *)batch->data + start, own) == 0) {
		batch->size = start;
		return (struct source_name){0};
	}
	return (struct source_name){
		.start = start, .size = size, .hash = hash_bytes(batch->data + start, size)};
}

static void demangle_batches(void *context)
{
	struct demangler *demangler = context;
	for (size_t number; task_queue_take(&demangler->queue, &number);) {
		struct buffer batch = {0};
		size_t end = MIN((number + 1) * BATCH_SIZE, demangler->count);
		for (size_t i = number * BATCH_SIZE; i < end; i++)
			demangler->names[i] = demangle_item(demangler, (uint32_t)i, &batch);
		demangler->batches[number] = batch;
	}
}

/* ---- Writing ---- */

static struct bytes name_bytes(const struct demangler *demangler, size_t index)
{
	const struct source_name *name = &demangler->names[index];
	return bytes_of(demangler->batches[index / BATCH_SIZE].data + name->start, name->size);
}

/* Fills in each name's offset in the chunk. False when memory ran out. */
static bool write_strings(const struct demangler *demangler, uint64_t *offsets,
			  struct part_writer *writer)
{
	SCOPED(int_map) first_with_hash = {0};
	SCOPED(buffer) unwritten = {0};
	buffer_append_char(&unwritten, '\0');
	part_writer_begin(writer, CHUNK_STRINGS);
	for (uint64_t i = 0, size = 1; i < demangler->count; i++) {
		if (demangler->batches[i / BATCH_SIZE].failed)
			return false;
		if (!demangler->names[i].size)
			continue;
		uint64_t *first = int_map_at(&first_with_hash, demangler->names[i].hash | 1);
		if (!first)
			return false;

		struct bytes name = name_bytes(demangler, i);
		if (*first && bytes_equal(name, name_bytes(demangler, *first - 1))) {
			offsets[i] = offsets[*first - 1];
			continue;
		}
		*first = i + 1;
		offsets[i] = size;
		size += name.size;
		buffer_append(&unwritten, name.data, name.size);
		if (unwritten.size >= WRITE_SIZE) {
			part_writer_append(writer, unwritten.data, unwritten.size);
			unwritten.size = 0;
		}
	}
	part_writer_append(writer, unwritten.data, unwritten.size);
	return !unwritten.failed;
}

int convert_demangled(const struct convert_host *host, const struct part *parent,
		      enum part_kind kind, int fd, struct symd_error *err)
{
	uint32_t count = parent->header->kind == PART_SYMBOLS ? parent->symbols.symbols.count
							      : parent->lines.functions.count;
	size_t batch_count = count / BATCH_SIZE + 1;
	SCOPED(demangler) demangler = {
		.parent = parent,
		.is_short = PART_BIT(kind) & SHORT_PARTS,
		.count = count,
		.names = calloc((size_t)count + 1, sizeof(*demangler.names)),
		.batches = calloc(batch_count, sizeof(*demangler.batches)),
		.queue.count = batch_count,
	};
	AUTO_FREE uint64_t *offsets = calloc((size_t)count + 1, sizeof(*offsets));
	if (!demangler.names || !demangler.batches || !offsets)
		return fail_memory(err, "demangling names");

	unsigned thread_count = (unsigned)MIN(host->thread_count, batch_count / BATCHES_PER_THREAD);
	int r = guard_run(thread_count, demangle_batches, &demangler, err);
	if (r < 0)
		return r;

	SCOPED(part_writer) writer = part_writer_start(fd, kind, parent->build_id);
	writer.header.parent_checksum = parent->header->checksum;
	if (!write_strings(&demangler, offsets, &writer))
		return fail_memory(err, "demangling names");
	table_write64(&writer, CHUNK_DEMANGLED_NAMES, offsets, count, 1);
	return part_writer_finish(&writer, err);
}
