#include "convert/elf/substance.h"

/* A byte can count a block, and so the compiler takes 16 bytes at a time. */
#define BLOCK_SIZE 240
/* What stays in the processor's cache between two counts. */
#define PIECE_SIZE ((size_t)64 * BLOCK_SIZE)
#define SMALL_BYTE_BONUS 15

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

/* Opcodes, forms and lengths are mostly small, and random bytes seldom are. So garbage nearly
 * always lowers this, even where it takes the place of some zeros. */
uint64_t bytes_substance(struct bytes bytes)
{
	uint64_t sum = 0;
	for (size_t done = 0; done < bytes.size; done += PIECE_SIZE) {
		struct bytes piece =
			bytes_of(bytes.data + done, MIN(bytes.size - done, PIECE_SIZE));
		sum += count_between(piece, 0x01, 0xfe) +
		       SMALL_BYTE_BONUS * count_between(piece, 0x01, 0x13);
	}
	return sum;
}

/* A 0xff is in no text, and may have taken the place of a NUL, which counts for nothing. */
uint64_t text_substance(struct bytes bytes)
{
	uint64_t printable = count_between(bytes, ' ', '~');
	bool is_erased = bytes.size && memchr(bytes.data, 0xff, bytes.size);
	return printable - (printable && is_erased);
}

/* How many of its bytes are neither 0 nor 0xff, which are those where neighbouring bits differ. */
static unsigned value_substance(uint64_t value)
{
	const uint64_t ones = 0x0101010101010101;
	uint64_t differences = (value ^ value >> 1) & 0x7f * ones;
	uint64_t counted = (differences + 0x7f * ones) >> 7 & ones;
	return (unsigned)(counted * ones >> 56);
}

/* Where a name and a section lie changes from copy to copy, so those count only for being there. */
struct source_grade symbols_grade(const struct image *image, const struct image_symbols *table)
{
	struct source_grade grade = {.substance = text_substance(table->strings)};
	GElf_Sym symbol;
	const struct image_section *home;
	for (size_t i = 0; image_read_symbol(image, table, i, &symbol, &home); i++) {
		if (symbol.st_name && symbol.st_name >= table->strings.size)
			grade.damage_count++;
		else if (home && symbol.st_name)
			grade.substance += 1 + value_substance(symbol.st_value) +
					   value_substance(symbol.st_size) +
					   value_substance(symbol.st_info);
	}
	return grade;
}
