#include "convert/excerpt.h"

#include "convert/builders/symbol_list.h"

static bool add_symbol_at(const struct symbols_part *part, uint64_t elf_addr,
			  struct symbol_list *list)
{
	uint32_t index = table_get32(&part->rows, address_map_find(&part->map, elf_addr), 0);
	struct symbol symbol = {
		.start = symbol_start(part, index),
		.size = table_get(&part->symbols, index, SYMBOL_SIZE),
		.name = symbol_string(part, index, SYMBOL_NAME),
		.version = symbol_string(part, index, SYMBOL_VERSION),
		.flags = table_get32(&part->symbols, index, SYMBOL_FLAGS),
	};
	if (!symbol.name || elf_addr == UINT64_MAX)
		return true;

	symbol.name_length = (uint32_t)strlen(symbol.name);
	struct span span = {.start = elf_addr, .end = elf_addr + 1, .value = list->symbols.count};
	return array_push(&list->symbols, symbol) && array_push(&list->spans, span);
}

int convert_excerpt(const struct part *whole, const struct question *question, int fd,
		    struct symd_error *err)
{
	const struct symbols_part *symbols = &whole->symbols;
	SCOPED(symbol_list) list = {0};
	for (size_t i = 0; i < question->count; i++)
		if (!add_symbol_at(symbols, question->elf_addrs[i], &list))
			return fail_memory(err, "copying symbols");

	SCOPED(interner) strings = {0};
	SCOPED(part_writer) writer = part_writer_start(fd, PART_SYMBOLS, whole->build_id);
	writer.header.inputs = whole->header->inputs;
	part_writer_add(&writer, CHUNK_MODULE, symbols->facts, sizeof(*symbols->facts));
	part_writer_add(&writer, CHUNK_SEGMENTS, symbols->segments,
			symbols->segment_count * sizeof(*symbols->segments));
	part_writer_begin(&writer, CHUNK_SECTIONS);
	part_writer_begin(&writer, CHUNK_STACK_SIZES);
	symbol_list_write(&list, &strings, &writer);
	return part_writer_finish(&writer, err);
}
