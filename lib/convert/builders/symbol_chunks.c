/* A list of symbols to the chunks of a part, and back. */
#include "convert/builders/symbol_list.h"

/* Starts are kept as offsets from a base; a symbol this far from the last one gets its own. */
#define MAX_BASE_DISTANCE ((uint64_t)1 << 28)
#define MAX_SYMBOL_SIZE (((uint64_t)1 << TABLE_MAX_FIELD_BITS) - 1)
#define NAMES_PER_BUCKET 4
#define PREFETCH_DISTANCE 8
#define WRITE_SIZE (256 * KIB)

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
	address_map_write(writer, CHUNK_SYMBOL_MAP, starts, last + 1, NULL);
	table_write32(writer, CHUNK_SYMBOL_ROWS, symbols, last + 1, 1);
	return true;
}

/* The names will follow `strings`, in the order of the symbols. */
static bool write_symbols(const struct symbol_list *list, struct interner *strings,
			  struct part_writer *writer)
{
	size_t count = list->symbols.count + 1;
	AUTO_FREE uint64_t(*records)[SYMBOL_FIELD_COUNT] = calloc(count, sizeof(*records));
	AUTO_ARRAY(uint64_t) bases = {0};
	if (!records || !array_push(&bases, 0))
		return false;

	for (size_t i = 1; i < count; i++) {
		const struct symbol *symbol = &list->symbols.items[i - 1];
		if (symbol->start - *array_last(&bases) >= MAX_BASE_DISTANCE &&
		    !array_push(&bases, symbol->start))
			return false;

		const char *version = symbol->version ? symbol->version : "";
		bool repeats_version = i > 1 && symbol->version == symbol[-1].version;
		uint64_t *record = records[i];
		record[SYMBOL_BASE] = bases.count - 1;
		record[SYMBOL_OFFSET] = symbol->start - *array_last(&bases);
		record[SYMBOL_SIZE] = MIN(symbol->size, MAX_SYMBOL_SIZE);
		record[SYMBOL_VERSION] = repeats_version
						 ? records[i - 1][SYMBOL_VERSION]
						 : intern_string(strings, version, strlen(version));
		record[SYMBOL_FLAGS] = symbol->flags;
	}
	for (size_t i = 1, offset = strings->data.size; i < count; i++) {
		records[i][SYMBOL_NAME] = offset;
		offset += list->symbols.items[i - 1].name_length + 1;
	}
	part_writer_add(writer, CHUNK_SYMBOL_BASES, bases.items,
			bases.count * sizeof(*bases.items));
	table_write64(writer, CHUNK_SYMBOLS, records, count, SYMBOL_FIELD_COUNT);
	return true;
}

/* Names are most of the part, and lie scattered. Each is visited once, for its bucket too. */
static bool write_names(const struct symbol_list *list, uint32_t bucket_count, uint32_t *buckets,
			struct part_writer *writer)
{
	SCOPED(buffer) names = {0};
	size_t count = list->symbols.count;
	for (size_t i = 0; i < count; i++) {
		const struct symbol *symbol = &list->symbols.items[i];
		const struct symbol *ahead =
			&list->symbols.items[MIN(i + PREFETCH_DISTANCE, count - 1)];
		PREFETCH(ahead->name);
		PREFETCH(ahead->name + ahead->name_length);

		buckets[i] = symbols_name_bucket(bytes_of(symbol->name, symbol->name_length),
						 bucket_count);
		buffer_append_string(&names, symbol->name, symbol->name_length);
		if (names.size >= WRITE_SIZE || i + 1 == count) {
			part_writer_append(writer, names.data, names.size);
			names.size = 0;
		}
	}
	return !names.failed;
}

/* A counting sort by bucket, which keeps each bucket in address order. */
static bool write_name_index(const uint32_t *buckets, uint32_t count, uint32_t bucket_count,
			     struct part_writer *writer)
{
	AUTO_FREE uint32_t *bounds = calloc(bucket_count + 1, sizeof(*bounds));
	AUTO_FREE uint32_t *order = calloc(count + 1, sizeof(*order));
	if (!bounds || !order)
		return false;

	for (uint32_t i = 0; i < count; i++)
		bounds[buckets[i]]++;
	for (uint32_t i = 1; i <= bucket_count; i++)
		bounds[i] += bounds[i - 1];
	for (uint32_t i = count; i > 0; i--)
		order[--bounds[buckets[i - 1]]] = i;

	table_write32(writer, CHUNK_NAME_BUCKETS, bounds, bucket_count + 1, 1);
	table_write32(writer, CHUNK_NAME_ORDER, order, count, 1);
	return true;
}

void symbol_list_write(const struct symbol_list *list, struct interner *strings,
		       struct part_writer *writer)
{
	uint32_t count = (uint32_t)list->symbols.count;
	uint32_t bucket_count = count / NAMES_PER_BUCKET + 1;
	AUTO_FREE uint32_t *buckets = calloc(count + 1, sizeof(*buckets));
	intern_string(strings, "", 0);
	bool ok =
		buckets && write_rows(&list->spans, writer) && write_symbols(list, strings, writer);
	part_writer_add_buffer(writer, CHUNK_STRINGS, &strings->data);
	if (!ok || !write_names(list, bucket_count, buckets, writer) ||
	    !write_name_index(buckets, count, bucket_count, writer))
		part_writer_fail(writer, -ENOMEM);
}

bool symbol_list_add_part(struct symbol_list *list, const struct symbols_part *part,
			  bool with_symtab)
{
	for (uint32_t i = 1; i < part->symbols.count; i++) {
		struct symbol symbol = {
			.start = symbol_start(part, i),
			.size = table_get(&part->symbols, i, SYMBOL_SIZE),
			.name = symbol_string(part, i, SYMBOL_NAME),
			.version = symbol_string(part, i, SYMBOL_VERSION),
			.flags = table_get32(&part->symbols, i, SYMBOL_FLAGS),
		};
		uint32_t tables = symbol.flags & (SYMBOL_IN_SYMTAB | SYMBOL_IN_DYNSYM);
		if (!symbol.name || (tables == SYMBOL_IN_SYMTAB && !with_symtab))
			continue;
		symbol.name_length = (uint32_t)strlen(symbol.name);
		if ((symbol.flags & SYMBOL_IS_SIZELESS) && !(symbol.flags & SYMBOL_IN_SYMTAB))
			symbol.size = 1;
		if (!array_push(&list->symbols, symbol))
			return false;
	}
	return true;
}
