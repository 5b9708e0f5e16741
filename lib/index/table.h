/* A table of records whose fields are each as many bits wide as their largest value needs. Any
 * field is one load, a shift and a mask away. */
#pragma once

#include "index/container.h"
#include "index/writer.h"

#define TABLE_MAX_FIELDS 12
/* An unaligned 8-byte load holds this many bits wherever in its first byte they start. */
#define TABLE_MAX_FIELD_BITS 57

struct table {
	const uint8_t *records;
	uint32_t count;
	uint32_t record_bits;
	struct table_field {
		uint64_t first_bit;
		uint64_t mask;
	} fields[TABLE_MAX_FIELDS];
};

void table_open(struct table *table, struct part_reader *reader, const char *id);

/* A field that the writer did not know reads as 0. */
static inline uint64_t table_get(const struct table *table, size_t index, unsigned field)
{
	uint64_t bit = index * table->record_bits + table->fields[field].first_bit;
	return load_u64(table->records + bit / 8) >> bit % 8 & table->fields[field].mask;
}

static inline uint32_t table_get32(const struct table *table, size_t index, unsigned field)
{
	return (uint32_t)table_get(table, index, field);
}

/* The first `count` fields of a record, fewer than TABLE_MAX_FIELDS. Most records are narrow enough
 * to take one load. */
static ALWAYS_INLINE void table_get_fields(const struct table *table, size_t index, unsigned count,
					   uint64_t *ret)
{
	uint64_t bit = index * table->record_bits;
	if (table->fields[count].first_bit <= TABLE_MAX_FIELD_BITS) {
		uint64_t bits = load_u64(table->records + bit / 8) >> bit % 8;
#pragma GCC unroll 4
		for (unsigned i = 0; i < count; i++)
			ret[i] = (i ? bits >> table->fields[i].first_bit : bits) &
				 table->fields[i].mask;
	} else {
#pragma GCC unroll 4
		for (unsigned i = 0; i < count; i++)
			ret[i] = table_get(table, index, i);
	}
}

/* False if the field is 0 in every record. */
static inline bool table_uses_field(const struct table *table, unsigned field)
{
	return table->fields[field].mask != 0;
}

/* One load in nine reaches into the next cache line. */
static inline void table_prefetch(const struct table *table, size_t index)
{
	const uint8_t *record = table->records + index * table->record_bits / 8;
	PREFETCH(record);
	PREFETCH(record + sizeof(uint64_t) - 1);
}

/* Whether `field` is below `limit` in every record. */
bool table_all_below(const struct table *table, unsigned field, uint64_t limit);

/* Both write `count` records of `field_count` consecutive values each. */
void table_write32(struct part_writer *writer, const char *id, const void *records, size_t count,
		   unsigned field_count);
void table_write64(struct part_writer *writer, const char *id, const void *records, size_t count,
		   unsigned field_count);
