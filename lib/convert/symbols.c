/* Builds the symbols part. */
#include <inttypes.h>

#include "convert/breakpad/breakpad.h"
#include "convert/converter.h"
#include "convert/elf/elf_symbols.h"
#include "convert/elf/section.h"
#include "convert/elf/substance.h"
#include "convert/go/go.h"
#include "elf/loaded.h"
#include "index/alias.h"

#define STACK_SIZES ".stack_sizes"
#define SYMTAB_INPUTS (INPUT_SYMTAB | INPUT_SYMTAB_GLOBALS)

static uint32_t elf_inputs(struct module_files *files)
{
	const struct image *binary = files_binary(files);
	const struct image *full = files_symtab(files);
	uint32_t inputs = 0;
	if (full)
		inputs |= full->symtab.lacks_locals ? INPUT_SYMTAB_GLOBALS : INPUT_SYMTAB;
	if (binary)
		inputs |= INPUT_BINARY | (binary->dynsym.count ? INPUT_DYNSYM : 0) |
			  (image_find_section(binary, MINIDEBUGINFO) ? INPUT_MINIDEBUGINFO : 0);
	return inputs;
}

/* MiniDebugInfo has the function symbols that .dynsym lacks. */
static bool add_elf_tables(const struct convert_job *job, struct symbol_list *list)
{
	const struct image *binary = files_binary(job->files);
	const struct image *full =
		job->kept_inputs & SYMTAB_INPUTS ? NULL : files_symtab(job->files);
	const struct image *embedded = files_embedded(job->files, job->writer);
	return (!full || elf_symbols_add(full, &full->symtab, binary, list)) &&
	       (!embedded || elf_symbols_add(embedded, &embedded->symtab, binary, list)) &&
	       (!binary || elf_symbols_add(binary, &binary->dynsym, binary, list));
}

static bool add_previous(const struct convert_job *job, struct symbol_list *list)
{
	bool has_own_symtab = !(job->kept_inputs & SYMTAB_INPUTS) && files_symtab(job->files);
	return !job->kept_inputs ||
	       symbol_list_add_part(list, &job->previous->symbols, !has_own_symtab);
}

static bool add_plt(const struct convert_job *job, struct symbol_list *list)
{
	const struct image *binary = files_binary(job->files);
	return !binary || plt_symbols_add(binary, list);
}

/* Every source adds its symbols, or says false when memory ran out. The list merges duplicates. */
static const struct symbol_source {
	uint32_t (*inputs)(struct module_files *files); /* its INPUT_ bits; may be NULL */
	bool (*add)(const struct convert_job *job, struct symbol_list *list);
} symbol_sources[] = {
	{.inputs = elf_inputs, .add = add_elf_tables},
	{.inputs = go_inputs, .add = go_symbols_add},
	{.inputs = breakpad_symbols_inputs, .add = breakpad_symbols_add},
	{.add = add_previous},
	{.add = add_plt}, /* last, since other symbols name the stubs of indirect functions */
};

static uint32_t symbols_inputs(struct module_files *files)
{
	uint32_t inputs = 0;
	for (size_t i = 0; i < COUNT_OF(symbol_sources); i++)
		if (symbol_sources[i].inputs)
			inputs |= symbol_sources[i].inputs(files);
	return inputs;
}

static void grade_symbols(struct module_files *files, struct part_writer *writer)
{
	const struct image *full = files_symtab(files), *binary = files_binary(files);
	struct source_grade *grades = writer->origin.grades;
	if (full)
		grades[SOURCE_MAIN] = symbols_grade(full, &full->symtab);
	if (grades[SOURCE_MAIN].damage_count)
		part_writer_note(writer, "the symbol table has %" PRIu64 " damaged entries",
				 grades[SOURCE_MAIN].damage_count);
	if (breakpad_symbols_inputs(files))
		grades[SOURCE_MAIN].substance = files_breakpad(files)->file.size;
	if (binary)
		grades[SOURCE_OTHER].substance = binary->dynsym.count;
}

static void write_sections(const struct image *image, struct interner *strings,
			   struct part_writer *writer)
{
	SCOPED(buffer) sections = {0};
	ARRAY_FOREACH(from, &image->sections) {
		if (!(from->header.sh_flags & SHF_ALLOC) || !*from->name)
			continue;
		struct section section = {
			.elf_addr = from->header.sh_addr,
			.size = from->header.sh_size,
			.name = intern_string(strings, from->name, strlen(from->name)),
			.flags = (uint32_t)from->header.sh_flags,
		};
		buffer_append(&sections, &section, sizeof(section));
	}
	part_writer_add_buffer(writer, CHUNK_SECTIONS, &sections);
}

/* Each entry is a function's address and a ULEB128. An object has a section of them for each
 * section of code, and tells the functions apart only by relocations. */
static int read_stack_sizes(const struct image *image, const struct image_section *section,
			    struct buffer *sizes, struct symd_error *err)
{
	AUTO_FREE struct section_contents contents = {0};
	int r = section_read(image, section, &contents, err);
	if (r < 0)
		return r;

	for (struct cursor c = cursor_over(contents.bytes, image->big_endian); cursor_left(&c);) {
		uint64_t pointer = cursor_uint(&c, image->address_size);
		struct stack_size entry = {image_code_addr(image, pointer), cursor_uleb(&c)};
		if (c.overrun)
			return fail(err, EBADMSG, STACK_SIZES " ends inside an entry");
		buffer_append(sizes, &entry, sizeof(entry));
	}
	return 0;
}

static void write_stack_sizes(struct module_files *files, const struct part *previous,
			      struct part_writer *writer)
{
	SCOPED(buffer) sizes = {0};
	struct symd_error err;
	for (size_t i = 0; i < files->own.count && sizes.size == 0; i++) {
		const struct image *image =
			files->own.items[(files->preferred + i) % files->own.count].image;
		ARRAY_FOREACH(section, &image->sections)
			if (strcmp(section->name, STACK_SIZES) == 0 &&
			    read_stack_sizes(image, section, &sizes, &err) < 0)
				part_writer_damage(writer, SOURCE_OTHER, "%s", err.message);
	}
	if (sizes.size == 0 && previous)
		buffer_append(&sizes, previous->symbols.stack_sizes,
			      previous->symbols.stack_size_count * sizeof(struct stack_size));
	part_writer_add_buffer(writer, CHUNK_STACK_SIZES, &sizes);
}

/* With a GNU build id, a core names the module by that. */
static void write_aliases(const struct image *image, struct part_writer *writer)
{
	SCOPED(elf_identity) identity = {0};
	if (!image->build_id.size && elf_identify_bytes(image->file, &identity) == -ENOMEM)
		part_writer_fail(writer, -ENOMEM);
	if (!identity.go_build_id.size)
		return;
	part_writer_add(writer, CHUNK_ALIASES, ALIAS_GO, strlen(ALIAS_GO));
	part_writer_append(writer, identity.go_build_id.data, identity.go_build_id.size);
	part_writer_append(writer, "", 1);
}

static int write_symbols(const struct convert_job *job, struct symd_error *err)
{
	SCOPED(symbol_list) list = {0};
	bool ok = true;
	for (size_t i = 0; ok && i < COUNT_OF(symbol_sources); i++)
		ok = symbol_sources[i].add(job, &list);
	if (!ok || !symbol_list_finish(&list))
		return fail_memory(err, "reading the symbols");

	const struct image *binary = files_binary(job->files);
	const struct image *best = files_best(job->files);
	SCOPED(interner) strings = {0};
	struct module_facts facts = {
		.machine = best->header.e_machine,
		.type = best->header.e_type,
		.address_size = best->address_size,
		.big_endian = best->big_endian,
	};
	part_writer_add(job->writer, CHUNK_MODULE, &facts, sizeof(facts));
	const struct symbols_part *previous = job->previous ? &job->previous->symbols : NULL;
	/* A symbol file's one segment is only an estimate. */
	if (previous && !binary && job->previous->header->inputs != INPUT_BREAKPAD_SYMBOLS)
		part_writer_add(job->writer, CHUNK_SEGMENTS, previous->segments,
				previous->segment_count * sizeof(*previous->segments));
	else
		converter_write_segments(binary ? binary : best, job->writer);
	write_aliases(binary ? binary : best, job->writer);
	write_sections(best, &strings, job->writer);
	write_stack_sizes(job->files, job->previous, job->writer);
	symbol_list_write(&list, &strings, job->writer);
	return 1;
}

const struct part_converter symbols_converter = {
	.inputs = symbols_inputs,
	.source_inputs = {SYMTAB_INPUTS | INPUT_BREAKPAD_SYMBOLS,
			  INPUT_DYNSYM | INPUT_MINIDEBUGINFO},
	.grade = grade_symbols,
	.write = write_symbols,
	.sections = (const char *const[]){"symtab", "dynsym", "strtab", "dynstr", "gnu_debugdata",
					  "stack_sizes", "breakpad", NULL},
};
