/* A list of symbols to the chunks of a part, and back. */
#include "convert/symbol_list.h"

#include "base/hash.h"

/* Starts are kept as offsets from a base; a symbol this far from the last one gets its own. */
#define MAX_BASE_DISTANCE ((uint64_t)1 << 28)
#define MAX_SYMBOL_SIZE (((uint64_t)1 << TABLE_MAX_FIELD_BITS) - 1)
#define NAMES_PER_BUCKET 4

static bool write_rows(const span_array *spans, struct part_writer *writer)
{
	AUTO_FREE uint64_t *starts = calloc(2 * spans->count + 1, sizeof(*starts));
	AUTO_FREE uint32_t *symbols = calloc(2 * spans->count + 1, sizeof(*symbols));
	if (!starts || !symbols)
		return false;

	/* The last row is always a gap, which a span that starts with it takes over. */
	size_t last = 0;
	ARRAY_FOREACH(span, spans) {
		last += starts[last] != span->start;
		starts[last] = span->start;
		symbols[last] = (uint32_t)span->value + 1;
		starts[++last] = span->end;
	}
	address_map_write(writer, CHUNK_SYMBOL_MAP, starts, last + 1);
	table_write32(writer, CHUNK_SYMBOL_ROWS, symbols, last + 1, 1);
	return true;
}

/* Many symbols share a few versions, so each is stored once. */
static uint64_t add_version(struct buffer *strings, struct int_map *offsets, const char *version)
{
	if (!version)
		return 0;

	size_t length = strlen(version);
	uint64_t *offset = int_map_at(offsets, hash_bytes(version, length) | 1);
	if (offset && *offset && !strings->failed &&
	    strcmp((const char *)strings->data + *offset, version) == 0)
		return *offset;

	uint64_t added = buffer_append_string(strings, version, length);
	if (offset)
		*offset = added;
	return added;
}

static bool write_symbols(const struct symbol_list *list, struct buffer *strings,
			  struct part_writer *writer)
{
	size_t count = list->symbols.count + 1;
	AUTO_FREE uint64_t(*records)[SYMBOL_FIELD_COUNT] = calloc(count, sizeof(*records));
	AUTO_ARRAY(uint64_t) bases = {0};
	SCOPED(int_map) versions = {0};
	size_t name_bytes = 0;
	ARRAY_FOREACH(symbol, &list->symbols)
		name_bytes += symbol->name_length + 1;
	if (!records || !array_push(&bases, 0) || !buffer_reserve(strings, name_bytes + 4 * KIB))
		return false;

	for (size_t i = 1; i < count; i++) {
		const struct symbol *symbol = &list->symbols.items[i - 1];
		if (symbol->start - *array_last(&bases) >= MAX_BASE_DISTANCE &&
		    !array_push(&bases, symbol->start))
			return false;

		uint64_t *record = records[i];
		record[SYMBOL_BASE] = bases.count - 1;
		record[SYMBOL_OFFSET] = symbol->start - *array_last(&bases);
		record[SYMBOL_SIZE] = MIN(symbol->size, MAX_SYMBOL_SIZE);
		record[SYMBOL_NAME] =
			buffer_append_string(strings, symbol->name, symbol->name_length);
		record[SYMBOL_VERSION] = add_version(strings, &versions, symbol->version);
		record[SYMBOL_FLAGS] = symbol->flags;
	}
	part_writer_add(writer, CHUNK_SYMBOL_BASES, bases.items,
			bases.count * sizeof(*bases.items));
	table_write64(writer, CHUNK_SYMBOLS, records, count, SYMBOL_FIELD_COUNT);
	return true;
}

/* A counting sort by bucket, which keeps each bucket in address order. */
static bool write_name_index(const struct symbol_list *list, struct part_writer *writer)
{
	uint32_t count = (uint32_t)list->symbols.count;
	uint32_t bucket_count = count / NAMES_PER_BUCKET + 1;
	AUTO_FREE uint32_t *bounds = calloc(bucket_count + 1, sizeof(*bounds));
	AUTO_FREE uint32_t *buckets = calloc(count + 1, sizeof(*buckets));
	AUTO_FREE uint32_t *order = calloc(count + 1, sizeof(*order));
	if (!bounds || !buckets || !order)
		return false;

	for (uint32_t i = 0; i < count; i++) {
		const struct symbol *symbol = &list->symbols.items[i];
		buckets[i] = symbols_name_bucket(bytes_of(symbol->name, symbol->name_length),
						 bucket_count);
		bounds[buckets[i]]++;
	}
	for (uint32_t i = 1; i <= bucket_count; i++)
		bounds[i] += bounds[i - 1];
	for (uint32_t i = count; i > 0; i--)
		order[--bounds[buckets[i - 1]]] = i;

	table_write32(writer, CHUNK_NAME_BUCKETS, bounds, bucket_count + 1, 1);
	table_write32(writer, CHUNK_NAME_ORDER, order, count, 1);
	return true;
}

void symbol_list_write(const struct symbol_list *list, struct buffer *strings,
		       struct part_writer *writer)
{
	if (!write_rows(&list->spans, writer) || !write_symbols(list, strings, writer) ||
	    !write_name_index(list, writer))
		part_writer_fail(writer, -ENOMEM);
}

bool symbol_list_add_part(struct symbol_list *list, const struct symbols_part *part)
{
	for (uint32_t i = 1; i < part->symbols.count; i++) {
		struct symbol symbol = {
			.start = symbol_start(part, i),
			.size = table_get(&part->symbols, i, SYMBOL_SIZE),
			.name = symbol_string(part, i, SYMBOL_NAME),
			.version = symbol_string(part, i, SYMBOL_VERSION),
			.flags = table_get32(&part->symbols, i, SYMBOL_FLAGS),
		};
		if (!symbol.name)
			continue;
		symbol.name_length = (uint32_t)strlen(symbol.name);
		if ((symbol.flags & SYMBOL_IS_SIZELESS) && !(symbol.flags & SYMBOL_IN_SYMTAB))
			symbol.size = 1;
		if (!array_push(&list->symbols, symbol))
			return false;
	}
	return true;
}
