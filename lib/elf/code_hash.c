#include "elf/code_hash.h"

#include "base/hash.h"

#define MAX_SECTIONS 4096
#define MAX_CODE_SECTIONS 64
#define MAX_NAMES_BYTES MIB

uint64_t code_hash_mix(uint64_t hash, uint64_t a, uint64_t b)
{
	const uint64_t values[] = {hash, a, b};
	return hash_bytes(values, sizeof(values));
}

struct range_reader {
	const struct elf_file *elf;
	struct buffer *copy;
	bool failed; /* it sticks */
};

static uint64_t hash_range(struct range_reader *reader, uint64_t offset, size_t size)
{
	struct cursor c = elf_read_range(reader->elf, offset, size, size, reader->copy);
	struct bytes bytes = cursor_bytes(&c, size);
	reader->failed |= c.overrun;
	return hash_bytes(bytes.data, bytes.size);
}

static uint64_t hash_samples(struct range_reader *reader, uint64_t offset, uint64_t size,
			     size_t most)
{
	if (size <= most)
		return hash_range(reader, offset, size);

	uint64_t hash = 0, step = size / CODE_SAMPLE_COUNT;
	for (size_t i = 0; i < CODE_SAMPLE_COUNT; i++)
		hash = code_hash_mix(hash, hash_range(reader, offset + i * step, CODE_SAMPLE_BYTES),
				     size);
	return hash;
}

uint64_t code_hash_samples(struct bytes bytes, size_t most)
{
	const struct elf_file whole = {.memory = memory_of_bytes(bytes)};
	return hash_samples(&(struct range_reader){.elf = &whole}, 0, bytes.size, most);
}

bool section_is_code(const Elf64_Shdr *section)
{
	const uint64_t flags = SHF_ALLOC | SHF_EXECINSTR;
	return (section->sh_flags & flags) == flags && section->sh_size;
}

/* An object's data has no lasting address. */
uint64_t code_hash_place(const Elf64_Shdr *section, const char *name, unsigned file_type)
{
	bool is_data = strcmp(name, ".rodata") == 0 || strcmp(name, ".data") == 0;
	if (section_is_code(section) || (is_data && section->sh_size && file_type != ET_REL))
		return code_hash_mix(0, section->sh_addr, section->sh_size);
	return 0;
}

struct code_hasher {
	struct range_reader reader;
	struct code_hashes hashes;
	unsigned code_count;
	bool is_sampled;
	bool lacks_code; /* as a debug file does */
};

static void add_section(struct code_hasher *h, const Elf64_Shdr *section, const char *name)
{
	h->hashes.layout += code_hash_place(section, name, h->reader.elf->header.e_type);
	if (strcmp(name, REWRITE_NOTE) == 0 && !h->hashes.rewrite &&
	    section->sh_type != SHT_NOBITS && section->sh_size &&
	    section->sh_size <= MOST_CODE_BYTES)
		h->hashes.rewrite = code_hash_mix(
			0, hash_range(&h->reader, section->sh_offset, section->sh_size), 0);
	if (!section_is_code(section))
		return;

	h->lacks_code |= section->sh_type == SHT_NOBITS || ++h->code_count > MAX_CODE_SECTIONS;
	if (h->lacks_code)
		return;
	uint64_t hash =
		hash_samples(&h->reader, section->sh_offset, section->sh_size, MOST_CODE_BYTES);
	h->hashes.contents += code_hash_mix(hash, section->sh_addr, 0);
	h->is_sampled |= section->sh_size > MOST_CODE_BYTES;
}

struct code_hashes elf_hash_code(const struct elf_file *elf)
{
	Elf64_Shdr section;
	if (elf->header.e_type == ET_REL || elf->section_count > MAX_SECTIONS ||
	    !elf->names_index || !elf_read_section(elf, elf->names_index, &section))
		return (struct code_hashes){0};
	SCOPED(buffer) names_copy = {0};
	struct cursor c = elf_read_range(elf, section.sh_offset, section.sh_size, MAX_NAMES_BYTES,
					 &names_copy);
	struct bytes names = cursor_bytes(&c, cursor_left(&c));

	SCOPED(buffer) copy = {0};
	struct code_hasher h = {.reader = {.elf = elf, .copy = &copy}};
	for (uint64_t i = 1; i < elf->section_count; i++) {
		const char *name = elf_read_section(elf, i, &section)
					   ? bytes_string_at(names, section.sh_name)
					   : NULL;
		if (name)
			add_section(&h, &section, name);
		if (!name || h.reader.failed)
			return (struct code_hashes){0};
	}
	h.hashes.contents = h.lacks_code ? 0 : h.hashes.contents << 1 | h.is_sampled;
	return h.hashes;
}
