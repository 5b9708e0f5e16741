#include "convert/elf/substance.h"

/* A byte can count a block, and so the compiler takes 16 bytes at a time. */
#define BLOCK_SIZE 240

static inline uint64_t count_between(struct bytes bytes, uint8_t low, uint8_t high)
{
	uint64_t count = 0;
	size_t done = 0;
	for (; bytes.size - done >= BLOCK_SIZE; done += BLOCK_SIZE) {
		uint8_t in_block = 0;
		for (size_t i = 0; i < BLOCK_SIZE; i++)
			in_block = (uint8_t)(in_block +
					     ((uint8_t)(bytes.data[done + i] - low) <= high - low));
		count += in_block;
	}
	for (; done < bytes.size; done++)
		count += (uint8_t)(bytes.data[done] - low) <= high - low;
	return count;
}

uint64_t bytes_substance(struct bytes bytes)
{
	return count_between(bytes, 0x01, 0xfe);
}

uint64_t text_substance(struct bytes bytes)
{
	return count_between(bytes, ' ', '~');
}

/* Where a name and a section lie changes from copy to copy, so those count only for being there. */
struct source_grade symbols_grade(const struct image *image, const struct image_symbols *table)
{
	struct source_grade grade = {.substance = text_substance(table->strings)};
	GElf_Sym symbol;
	const struct image_section *home;
	for (size_t i = 0; image_read_symbol(image, table, i, &symbol, &home); i++) {
		const uint64_t fields[] = {symbol.st_value, symbol.st_size, symbol.st_info};
		if (symbol.st_name && symbol.st_name >= table->strings.size)
			grade.damage_count++;
		else if (home && symbol.st_name)
			grade.substance += 1 + bytes_substance(bytes_of(fields, sizeof(fields)));
	}
	return grade;
}
