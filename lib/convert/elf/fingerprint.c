#include "convert/elf/fingerprint.h"

#include "base/cursor.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"
#include "elf/code_hash.h"

#define MOST_FUNCTIONS_COMPARED 1024

/* Tools reorder the headers, so the sections' hashes are summed. */
static uint64_t hash_code(const struct image *image)
{
	uint64_t sum = 0;
	bool is_sampled = false;
	ARRAY_FOREACH(section, &image->sections) {
		if (!section_is_code(&section->header))
			continue;
		sum += code_hash_mix(code_hash_samples(section->stored, MOST_CODE_BYTES),
				     section->header.sh_addr, 0);
		is_sampled |= section->stored.size > MOST_CODE_BYTES;
	}
	return sum << 1 | (is_sampled ? CODE_IS_SAMPLED : 0);
}

/* The ELF header may lie in such a segment, and says where the section headers are. */
static uint64_t hash_segments(const struct image *image)
{
	uint64_t sum = 0;
	ARRAY_FOREACH(segment, &image->segments) {
		uint64_t skip = segment->p_offset ? 0 : sizeof(Elf64_Ehdr);
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    segment->p_filesz > skip)
			sum += code_hash_samples(
				bytes_of(image->file.data + segment->p_offset + skip,
					 segment->p_filesz - skip),
				CODE_SAMPLE_COUNT * CODE_SAMPLE_BYTES);
	}
	return sum;
}

static uint64_t hash_layout(const struct image *image)
{
	uint64_t sum = 0;
	ARRAY_FOREACH(section, &image->sections)
		sum += code_hash_place(&section->header, section->name, image->header.e_type);
	return sum;
}

/* Locals come first, and `strip -x` removes them. A table that looks damaged tells nothing. */
static uint64_t hash_global_functions(const struct image *image)
{
	const struct image_section *table = image_find_type(image, SHT_SYMTAB), *home;
	uint64_t sum = 0;
	GElf_Sym symbol;
	for (size_t i = table ? table->header.sh_info : 0;
	     image_read_symbol(image, &image->symtab, i, &symbol, &home); i++) {
		const char *name = bytes_string_at(image->symtab.strings, symbol.st_name);
		struct bytes text = bytes_of(name, name ? strlen(name) : 0);
		if (GELF_ST_BIND(symbol.st_info) == STB_LOCAL || !text.size ||
		    !text_is_printable((const char *)text.data, text.size))
			return 0;
		if (home && GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
			sum += code_hash_mix(hash_bytes(text.data, text.size), symbol.st_value,
					     symbol.st_size);
	}
	return sum;
}

static uint64_t mark_base(const struct image *image, uint64_t hash)
{
	return hash && image_base(image) ? hash | CODE_HAS_BASE : hash & ~CODE_HAS_BASE;
}

struct code_fingerprint image_fingerprint(const struct image *image)
{
	if (!image->build_id.size)
		return (struct code_fingerprint){0};
	if (image->sym)
		return (struct code_fingerprint){CODE_OF_BREAKPAD};

	const struct image_section *note = image_find_section(image, REWRITE_NOTE);
	bool has_debug_information = !image->is_binary || image_has_dwarf(image);
	return (struct code_fingerprint){
		.code = image->is_binary ? hash_code(image) : 0,
		.segments = image->is_binary ? mark_base(image, hash_segments(image)) : 0,
		.layout = mark_base(image, hash_layout(image)),
		.rewrite = note ? section_digest(image, note) : 0,
		.symbols = has_debug_information ? hash_global_functions(image) : 0,
	};
}

/* Where unwind rules start, as a function's symbol sees it. */
struct rule_starts {
	bool at_start;
	bool inside;
};

/* `table` is that of .eh_frame_hdr at `base`: a sorted pair of offsets for each function. */
static struct rule_starts find_starts(struct cursor table, uint64_t base, uint64_t elf_addr,
				      uint64_t end)
{
	struct rule_starts found = {0};
	for (size_t low = 0, high = cursor_left(&table) / 8; low < high;) {
		size_t middle = (low + high) / 2;
		struct cursor c = table;
		cursor_skip(&c, 8 * middle);
		uint64_t start = base + (uint64_t)(int32_t)cursor_u32(&c);
		if (start <= elf_addr) {
			found.at_start = start == elf_addr;
			low = middle + 1;
		} else {
			found.inside = start < end;
			high = middle;
		}
	}
	return found;
}

/* Assembly may begin its rules late, so a few misplaced functions prove nothing. With patchable
 * entries any function may. It may also have several sets of rules, or none, so those count only in
 * pairs, as two functions that have changed places give them. */
bool image_contradicts(const struct image *binary, const struct image *debug)
{
	static const uint8_t usual_encodings[] = {1, 0x1b, 0x03, 0x3b};
	const GElf_Phdr *segment = image_find_segment(binary, PT_GNU_EH_FRAME);
	if (!segment || binary->header.e_machine == EM_PPC64 ||
	    image_find_section(binary, "__patchable_function_entries"))
		return false;
	struct cursor c =
		cursor_over(image_loaded_at(binary, segment->p_vaddr), binary->big_endian);
	if (!bytes_equal(cursor_bytes(&c, 4), bytes_of(usual_encodings, 4)))
		return false;
	cursor_skip(&c, 4);
	uint64_t size = 8 * (uint64_t)cursor_u32(&c);
	struct cursor table = cursor_over(cursor_bytes(&c, size), binary->big_endian);

	size_t compared = 0, misplaced = 0, split = 0, bare = 0;
	size_t step = debug->symtab.count / MOST_FUNCTIONS_COMPARED + 1;
	GElf_Sym symbol;
	const struct image_section *home;
	for (size_t i = 0; image_read_symbol(debug, &debug->symtab, i, &symbol, &home); i += step) {
		if (!home || GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !symbol.st_size)
			continue;
		uint64_t start = image_code_addr(debug, symbol.st_value);
		compared++;
		struct rule_starts rules =
			find_starts(table, segment->p_vaddr, start, start + symbol.st_size);
		misplaced += !rules.at_start && rules.inside;
		split += rules.at_start && rules.inside;
		bare += !rules.at_start && !rules.inside;
	}
	return misplaced + MIN(split, bare) > compared / 8;
}

/* In pieces, so that a large section does not stay in memory. */
uint64_t section_digest(const struct image *image, const struct image_section *section)
{
	uint64_t hash = 0;
	for (size_t done = 0; done < section->stored.size; done += 4 * MIB) {
		struct bytes piece = bytes_of(section->stored.data + done,
					      MIN(section->stored.size - done, 4 * MIB));
		hash = code_hash_mix(hash, hash_bytes(piece.data, piece.size), 0);
		if (!image->allocation && section->stored.size > 16 * MIB)
			drop_pages(piece);
	}
	return hash;
}
