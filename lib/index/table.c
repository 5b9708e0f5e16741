#include "index/table.h"

#include <assert.h>

struct table_header {
	uint32_t count;
	uint8_t widths[TABLE_MAX_FIELDS];
};

/* Lets the last field be read with a whole load. */
#define PADDING 8

void table_open(struct table *table, struct part_reader *reader, const char *id)
{
	struct bytes chunk = container_chunk(reader->container, id);
	const struct table_header *header = (const void *)chunk.data;
	*table = (struct table){0};
	if (!part_reader_require(reader, chunk.size >= sizeof(*header) + PADDING, id,
				 "it is missing or has no header"))
		return;

	table->records = chunk.data + sizeof(*header);
	table->count = header->count;
	for (unsigned i = 0; i < TABLE_MAX_FIELDS; i++) {
		if (!part_reader_require(reader, header->widths[i] <= TABLE_MAX_FIELD_BITS, id,
					 "a field is too wide"))
			return;
		table->fields[i].first_bit = table->record_bits;
		table->fields[i].mask = ((uint64_t)1 << header->widths[i]) - 1;
		table->record_bits += header->widths[i];
	}

	/* Records of no width would let a tiny part keep a validator busy. */
	uint64_t bits = (uint64_t)table->count * MAX(table->record_bits, 1);
	part_reader_require(reader, (bits + 7) / 8 <= chunk.size - sizeof(*header) - PADDING, id,
			    "its record count exceeds its size");
}

bool table_all_below(const struct table *table, unsigned field, uint64_t limit)
{
	if (table->fields[field].mask < limit)
		return true;

	bool below = true;
	for (size_t i = 0; i < table->count; i++)
		below &= table_get(table, i, field) < limit;
	return below;
}

static ALWAYS_INLINE uint64_t value_at(const uint8_t *values, size_t index, size_t value_size)
{
	return value_size == 4 ? load_u32(values + 4 * index) : load_u64(values + 8 * index);
}

static ALWAYS_INLINE void write_table(struct part_writer *writer, const char *id,
				      const uint8_t *values, size_t count, unsigned field_count,
				      size_t value_size)
{
	assert(field_count <= TABLE_MAX_FIELDS);
	uint64_t used[TABLE_MAX_FIELDS] = {1};
	for (size_t i = 0; i < count; i++)
		for (unsigned field = 0; field < field_count; field++)
			used[field] |= value_at(values, i * field_count + field, value_size);

	struct table_header header = {.count = (uint32_t)count};
	size_t record_bits = 0;
	for (unsigned field = 0; field < field_count; field++) {
		header.widths[field] = (uint8_t)bit_width(used[field]);
		record_bits += header.widths[field];
		if (header.widths[field] > TABLE_MAX_FIELD_BITS || count > UINT32_MAX)
			part_writer_fail(writer, -EOVERFLOW);
	}

	size_t size = (count * record_bits + 7) / 8 + PADDING;
	AUTO_FREE uint8_t *packed = calloc(size, 1);
	if (!packed)
		part_writer_fail(writer, -ENOMEM);
	if (!packed || writer->failure)
		return;

	uint8_t *to = packed;
	uint64_t pending = 0;
	unsigned pending_bits = 0;
	for (size_t i = 0; i < count; i++) {
		for (unsigned field = 0; field < field_count; field++) {
			pending |= value_at(values, i * field_count + field, value_size)
				   << pending_bits;
			pending_bits += header.widths[field];
			memcpy(to, &pending, sizeof(pending));
			to += pending_bits / 8;
			pending = pending_bits < 64 ? pending >> (pending_bits & ~7U) : 0;
			pending_bits %= 8;
		}
	}
	part_writer_add(writer, id, &header, sizeof(header));
	part_writer_append(writer, packed, size);
}

void table_write32(struct part_writer *writer, const char *id, const void *records, size_t count,
		   unsigned field_count)
{
	write_table(writer, id, records, count, field_count, sizeof(uint32_t));
}

void table_write64(struct part_writer *writer, const char *id, const void *records, size_t count,
		   unsigned field_count)
{
	write_table(writer, id, records, count, field_count, sizeof(uint64_t));
}
