#include "convert/code/code_listing.h"

/* Less code than this is the C runtime's start files, which nearly every binary has. Their few
 * functions are found without a search of all its data. */
#define MIN_INSTRUCTIONS_FOR_POINTERS 256

struct landmark {
	uint64_t elf_addr;
	uint64_t marks;
};

typedef ARRAY(struct landmark) landmark_array;

void code_listing_clear(struct code_listing *listing)
{
	free(listing->instructions.items);
}

uint32_t code_listing_find(const struct code_listing *listing, uint64_t elf_addr)
{
	const struct insn *all = listing->instructions.items;
	size_t count = listing->instructions.count;
	if (count == 0 || elf_addr < all[0].elf_addr || elf_addr > all[count - 1].elf_addr)
		return NO_INSTRUCTION;
	size_t index = count_keys_up_to(all, count, sizeof(*all), elf_addr) - 1;
	return all[index].elf_addr == elf_addr ? (uint32_t)index : NO_INSTRUCTION;
}

static uint32_t mark(struct code_listing *listing, uint64_t elf_addr, unsigned marks)
{
	uint32_t index = code_listing_find(listing, elf_addr);
	if (index != NO_INSTRUCTION)
		listing->instructions.items[index].marks |= (uint8_t)marks;
	return index;
}

/* ---- Symbols ---- */

static unsigned marks_of_symbol(const struct image_symbols *table, const GElf_Sym *symbol)
{
	static const char cold[] = ".cold";
	unsigned type = GELF_ST_TYPE(symbol->st_info);
	if (symbol->st_name >= table->strings.size)
		return 0;

	const char *name = (const char *)table->strings.data + symbol->st_name;
	size_t length = strnlen(name, MIN(table->strings.size - symbol->st_name, PATH_MAX));
	if (type != STT_FUNC && type != STT_GNU_IFUNC)
		return type == STT_NOTYPE && length && name[0] != '$' ? MARK_POINTED : 0;
	return MARK_BOUNDARY |
	       (memmem(name, length, cold, strlen(cold)) ? MARK_COLD : MARK_FUNCTION);
}

static bool list_symbols(const struct image *binary, const span_array *ranges, landmark_array *ret)
{
	const struct image_symbols *table =
		binary->symtab.count ? &binary->symtab : &binary->dynsym;
	for (size_t i = 0; i < table->count; i++) {
		GElf_Sym symbol;
		const struct image_section *section;
		if (!image_read_symbol(binary, table, i, &symbol, &section) || !section ||
		    !spans_find(ranges, symbol.st_value))
			continue;
		struct landmark start = {symbol.st_value, marks_of_symbol(table, &symbol)};
		struct landmark end = {symbol.st_value + symbol.st_size, MARK_BOUNDARY};
		if (!array_push(ret, start) || (symbol.st_size && !array_push(ret, end)))
			return false;
	}
	return sort_by_key(ret->items, ret->count, sizeof(*ret->items));
}

/* ---- Decoding ---- */

/* Data among the code can put decoding out of step, so it starts anew at each symbol. */
static bool decode_range(struct code_listing *listing, void *decoder, uint64_t start,
			 struct bytes code, const landmark_array *symbols)
{
	size_t next =
		count_keys_up_to(symbols->items, symbols->count, sizeof(*symbols->items), start);
	bool flow_ended = false;
	for (size_t at = 0;
	     at < code.size && listing->instructions.count < CODE_LISTING_MAX_INSTRUCTIONS;) {
		while (next < symbols->count && symbols->items[next].elf_addr <= start + at)
			next++;
		size_t end = next < symbols->count
				     ? MIN(code.size, symbols->items[next].elf_addr - start)
				     : code.size;
		struct insn instruction = {
			.elf_addr = start + at,
			.target = NO_INSTRUCTION,
			.first = NO_REGISTER,
			.second = NO_REGISTER,
			.base = NO_REGISTER,
			.stepped = NO_REGISTER,
			.marks = at == 0 ? MARK_BOUNDARY : 0,
		};
		/* Some linkers pad with zeros, of which x86 would make instructions. */
		if (flow_ended && code.data[at] == 0 &&
		    listing->set->padding_size(bytes_of(code.data + at, 1))) {
			instruction.size = 1;
			instruction.operation = OP_INVALID;
		} else {
			listing->set->decode(decoder, bytes_of(code.data + at, end - at),
					     &instruction);
		}
		if (!array_push(&listing->instructions, instruction))
			return false;
		flow_ended = instruction_ends_flow(&instruction) ||
			     (flow_ended && instruction.operation == OP_PADDING);
		at += instruction.size;
	}
	array_last(&listing->instructions)->marks |= MARK_LAST;
	return true;
}

static bool decode_ranges(struct code_listing *listing, const struct image *binary,
			  const span_array *ranges, const landmark_array *symbols)
{
	void *decoder = listing->set->open();
	if (!decoder)
		return false;
	bool ok = true;
	for (size_t i = 0; ok && i < ranges->count; i++) {
		const struct span *range = &ranges->items[i];
		struct bytes code = image_loaded_at(binary, range->start);
		code.size = MIN(code.size, range->end - range->start);
		ok = decode_range(listing, decoder, range->start, code, symbols);
	}
	listing->set->close(decoder);
	return ok;
}

/* ---- References ---- */

static void mark_branch(struct code_listing *listing, uint32_t index)
{
	struct insn *all = listing->instructions.items;
	uint32_t target = all[index].target =
		mark(listing, (uint64_t)all[index].operand, MARK_JUMPED);
	if (target < index && index - target <= PROBE_LOOP_REACH + 1 &&
	    (all[index - 1].operation == OP_COMPARE_SP ||
	     (index - target > 1 && all[index - 2].operation == OP_COMPARE_SP)))
		all[target].marks |= MARK_PROBE_LOOP;
}

static void mark_references(struct code_listing *listing, bool has_fixed_addresses)
{
	uint64_t pages[TRACKED_REGISTERS] = {0};
	for (uint32_t i = 0; i < listing->instructions.count; i++) {
		struct insn *instruction = &listing->instructions.items[i];
		uint64_t operand = (uint64_t)instruction->operand;
		switch (instruction->operation) {
		case OP_CALL:
			if (operand)
				instruction->target = mark(listing, operand, MARK_FUNCTION);
			break;
		case OP_BRANCH:
		case OP_JUMP:
			mark_branch(listing, i);
			break;
		case OP_ADDRESS:
			mark(listing, operand, MARK_POINTED);
			break;
		case OP_PAGE:
			pages[instruction->first] = operand;
			break;
		case OP_ADD:
			if (instruction->base == NO_REGISTER && has_fixed_addresses)
				mark(listing, operand, MARK_POINTED);
			else if (instruction->base != NO_REGISTER && pages[instruction->base])
				mark(listing, pages[instruction->base] + operand, MARK_POINTED);
			pages[instruction->first] = 0;
			break;
		default:
			break;
		}
	}
}

static void mark_words(struct code_listing *listing, struct bytes data, size_t *bytes_left)
{
	size_t size = MIN(data.size, *bytes_left);
	*bytes_left -= size;
	for (size_t at = 0; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t))
		mark(listing, load_u64(data.data + at), MARK_POINTED);
}

/* A pointer is a relocation's addend, or a word of data. Unless addresses are fixed, that word is
 * relocated, and so is writable. */
static void mark_pointers(struct code_listing *listing, const struct image *binary,
			  bool has_fixed_addresses)
{
	size_t left = binary->file.size; /* sections can overlap */
	ARRAY_FOREACH(section, &binary->sections) {
		const GElf_Shdr *header = &section->header;
		if ((header->sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC &&
		    (has_fixed_addresses || header->sh_flags & SHF_WRITE ||
		     header->sh_type == SHT_RELA))
			mark_words(listing, section->stored, &left);
	}
	if (binary->header.e_shoff == 0)
		mark_words(listing, binary->file, &left);
}

bool code_listing_read(struct code_listing *listing, const struct image *binary,
		       const span_array *ranges)
{
	AUTO_FREE landmark_array symbols = {0};
	if (!list_symbols(binary, ranges, &symbols) ||
	    !decode_ranges(listing, binary, ranges, &symbols))
		return false;

	ARRAY_FOREACH(symbol, &symbols)
		mark(listing, symbol->elf_addr, (unsigned)symbol->marks);
	bool has_fixed_addresses = binary->header.e_type == ET_EXEC;
	mark_references(listing, has_fixed_addresses);
	if (listing->instructions.count >= MIN_INSTRUCTIONS_FOR_POINTERS)
		mark_pointers(listing, binary, has_fixed_addresses);
	return true;
}
