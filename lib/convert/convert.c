#include "convert/convert.h"

#include "base/text.h"
#include "convert/converter.h"
#include "convert/elf/fingerprint.h"
#include "convert/elf/section.h"

/* Demangled names are made from a part and not from files, so they have no row. */
static const struct part_converter *const converters[PART_KIND_COUNT] = {
	[PART_SYMBOLS] = &symbols_converter,  [PART_LINES] = &lines_converter,
	[PART_UNWIND] = &unwind_converter,    [PART_CALLS] = &calls_converter,
	[PART_CALL_SITES] = &lines_converter,
};

void converter_write_segments(const struct image *image, struct part_writer *writer)
{
	part_writer_begin(writer, CHUNK_SEGMENTS);
	ARRAY_FOREACH(header, &image->segments) {
		struct symd_segment segment;
		memset(&segment, 0, sizeof(segment)); /* its padding goes to disk too */
		segment.elf_addr = header->p_vaddr;
		segment.memory_size = image->sym ? image_measure_sym(image) : header->p_memsz;
		segment.file_offset = image->is_binary ? header->p_offset : 0;
		segment.file_size = image->is_binary ? header->p_filesz : 0;
		segment.flags = header->p_flags;
		if (header->p_type == PT_LOAD)
			part_writer_append(writer, &segment, sizeof(segment));
	}
}

static bool is_read_by(const struct part_converter *converter, const struct image_section *section)
{
	const char *name = section->name + strspn(section->name, ".z");
	for (const char *const *known = converter->sections; *known; known++)
		if (strcmp(name, *known) == 0)
			return true;
	return false;
}

/* Symbols and rules skip most records of a .sym file, and take under a third of the lines' time. */
static uint64_t section_cost(const struct image *image, enum part_kind kind, uint64_t size)
{
	return image->sym && kind != PART_LINES ? size / 3 : size;
}

uint64_t convert_cost(struct module_files *files, enum part_kind kind)
{
	if (!converters[kind] || !files_best(files))
		return 0;

	uint64_t cost = 0;
	struct packed_section packed;
	ARRAY_FOREACH(file, &files->own)
		ARRAY_FOREACH(section, &file->image->sections)
			if (is_read_by(converters[kind], section) &&
			    section_inspect(file->image, section, &packed, NULL) >= 0)
				cost += section_cost(file->image, kind, packed.size);
	return cost;
}

/* ---- What to keep of the previous part ---- */

/* Those that the files lack, and those of a source that was fuller when the part was made. */
static uint32_t inputs_to_keep(const struct part_converter *converter, uint32_t inputs,
			       const struct convert_job *job)
{
	const struct part *previous = job->previous;
	uint32_t had = previous->header->inputs, kept = had & ~inputs_implied(inputs);
	for (enum part_source source = 0; source < SOURCE_COUNT; source++) {
		const struct source_grade *old = &previous->origin.grades[source];
		uint32_t mask = converter->source_inputs[source];
		if (previous->rank.is_graded && !old->damage_count &&
		    inputs_cover(had & mask, inputs & mask) &&
		    grade_compare(old, &job->writer->origin.grades[source]) > 0)
			kept |= had & mask;
	}
	return kept;
}

/* Whether the files' copy of some source may be better than the one that the part was made from. */
static bool may_mend(const struct part_converter *converter, const struct convert_job *job)
{
	const struct part *previous = job->previous;
	if (previous->origin.digest == job->writer->origin.digest)
		return false;
	for (enum part_source source = 0; source < SOURCE_COUNT; source++) {
		const struct source_grade *old = &previous->origin.grades[source];
		uint64_t substance = job->writer->origin.grades[source].substance;
		bool is_fuller = previous->rank.is_graded ? substance > old->substance
							  : source == SOURCE_MAIN;
		if (!(job->kept_inputs & converter->source_inputs[source]) && substance &&
		    (old->damage_count || is_fuller))
			return true;
	}
	/* A part made afresh is simply ranked against the other. */
	return !job->kept_inputs && job->writer->header.wanted_count == 0;
}

static void inherit_grades(const struct part_converter *converter, const struct convert_job *job)
{
	const struct part *previous = job->previous;
	struct part_writer *writer = job->writer;
	bool keeps_damage = false;
	for (enum part_source source = 0; source < SOURCE_COUNT; source++) {
		if (!(job->kept_inputs & converter->source_inputs[source]))
			continue;
		writer->origin.grades[source] = previous->origin.grades[source];
		keeps_damage |= previous->origin.grades[source].damage_count > 0;
		if (!previous->rank.is_graded)
			writer->origin.digest = 0;
	}
	if (keeps_damage)
		buffer_append(&writer->notes, part_notes(previous).data, part_notes(previous).size);
	code_complete(&writer->origin.code, &previous->origin.code);
}

static int write_contents(const struct part_converter *converter, struct convert_job job,
			  struct symd_error *err)
{
	if (!converter->inputs)
		return converter->write(&job, err);

	bool has_binary = files_binary(job.files) != NULL;
	bool has_dwarf = image_has_dwarf(files_debug(job.files));
	if (!has_binary)
		files_want(job.files, ROLE_MODULE, job.previous, job.writer);
	if (!has_dwarf)
		files_want(job.files, ROLE_DEBUG, job.previous, job.writer);

	struct part_header *header = &job.writer->header;
	header->inputs = converter->inputs(job.files);
	converter->grade(job.files, job.writer);
	if (!job.previous)
		return converter->write(&job, err);

	const struct part_header *old = job.previous->header;
	bool adds = !inputs_cover(old->inputs, header->inputs) ||
		    header->wanted_count < old->wanted_count || header->revision > old->revision;
	job.kept_inputs = inputs_to_keep(converter, header->inputs, &job);
	if (!adds && !may_mend(converter, &job))
		return 0;

	header->inputs |= job.kept_inputs;
	if (has_binary && has_dwarf && !job.kept_inputs)
		job.previous = NULL;
	else
		inherit_grades(converter, &job);
	return converter->write(&job, err);
}

/* ---- Choosing among copies ---- */

/* No tool thins the dynamic symbols, and in a stripped library they would be most of the work. */
static bool is_digested(const struct part_converter *converter, struct module_files *files,
			const struct image *image, const struct image_section *section)
{
	if (!is_read_by(converter, section) || starts_with(section->name, ".dyn"))
		return false;
	bool is_of_symtab =
		strcmp(section->name, ".symtab") == 0 || strcmp(section->name, ".strtab") == 0;
	if (image == files_debug(files) || image == files_breakpad(files))
		return true;
	return image == files_binary(files) &&
	       !(is_of_symtab && converter->skips_poorer_symtab && image != files_symtab(files));
}

/* Of the sections that the converter would read of the preferred files. Never 0. */
static uint64_t take_digest(const struct part_converter *converter, struct module_files *files)
{
	files_binary(files); /* so that the list is whole */
	uint64_t sum = 0;
	ARRAY_FOREACH(file, &files->own)
		ARRAY_FOREACH(section, &file->image->sections)
			if (is_digested(converter, files, file->image, section))
				sum += section_digest(file->image, section);
	return sum | 1;
}

/* One way to make the part. */
struct attempt {
	size_t preferred;
	uint64_t digest;       /* 0 until it is needed */
	struct part_rank rank; /* once it has been made */
};

/* With an `fd` of -1, only to learn its rank. */
static int make_part(enum part_kind kind, struct convert_job job, int fd, struct attempt *attempt,
		     struct symd_error *err)
{
	job.files->preferred = attempt->preferred;
	SCOPED(part_writer) writer = part_writer_start(fd, kind, files_build_id(job.files));
	writer.origin.code = files_used_code(job.files);
	writer.origin.digest = attempt->digest;
	job.writer = &writer;
	if (fd >= 0)
		files_log_use(job.files);
	int r = write_contents(converters[kind], job, err);
	if (r <= 0)
		return r;
	if (!attempt->digest)
		writer.origin.digest = take_digest(converters[kind], job.files);
	if ((r = part_writer_finish(&writer, err)) < 0)
		return r;
	attempt->rank = rank_of(&writer.header, writer.chunks, &writer.origin);
	return 1;
}

typedef ARRAY(struct attempt) attempt_array;

/* One for each choice of files that differ in what the converter reads. There is room for them. */
static void list_attempts(const struct part_converter *converter, const struct convert_job *job,
			  attempt_array *attempts)
{
	struct module_files *files = job->files;
	files->preferred = 0;
	const struct image *binary = files_binary(files), *debug = files_debug(files);
	bool has_choice = false;
	for (; files->preferred < files->own.count; files->preferred++)
		has_choice |= files_binary(files) != binary || files_debug(files) != debug;

	for (size_t i = 0; i < files->own.count; i++) {
		files->preferred = i;
		if (i && files_binary(files) == binary && files_debug(files) == debug)
			continue;
		struct attempt attempt = {
			.preferred = i,
			.digest = has_choice || job->previous ? take_digest(converter, files) : 0,
		};
		bool is_new = true;
		ARRAY_FOREACH(other, attempts)
			is_new &= other->digest != attempt.digest;
		if (is_new)
			attempts->items[attempts->count++] = attempt;
	}
}

/* Damage shows only when a file is read, so each copy that differs is converted on trial. */
static int make_best_part(enum part_kind kind, struct convert_job job, int fd,
			  struct symd_error *err)
{
	AUTO_FREE attempt_array attempts = {0};
	if (!array_reserve(&attempts, job.files->own.count))
		return fail_memory(err, "comparing the module's files");
	list_attempts(converters[kind], &job, &attempts);
	job.has_rivals = attempts.count > 1 ||
			 (job.previous && (job.previous->header->inputs & INPUT_DWARF) &&
			  job.previous->origin.digest != attempts.items[0].digest);

	/* The newest file comes first, and needs no trial if no other is of any use. */
	struct attempt *best = NULL;
	for (size_t i = attempts.count; i-- > 0 && (i || best);) {
		int r = make_part(kind, job, -1, &attempts.items[i], err);
		if (r < 0)
			return r;
		if (r && (!best || rank_improves_on(&attempts.items[i].rank, &best->rank)))
			best = &attempts.items[i];
	}
	return make_part(kind, job, fd, best ? best : &attempts.items[0], err);
}

int convert_part(struct module_files *files, enum part_kind kind, const struct part *previous,
		 int fd, struct symd_error *err)
{
	bool has_files = files_best(files) != NULL;
	const struct code_fingerprint *had = previous ? &previous->origin.code : NULL;
	bool is_refuted = had && files->refused_symbols && had->symbols == files->refused_symbols;
	/* A bare build id finds Breakpad's part, even if its addresses are not the files'. */
	is_refuted |= had && code_gives_way(had, &files->code);
	struct convert_job job = {.files = files, .previous = is_refuted ? NULL : previous};
	int r = has_files ? make_best_part(kind, job, fd, err)
			  : fail(err, ENOENT, "no file with this build id is known");
	return files->ran_out_of_memory ? fail_memory(err, "opening the module's files") : r;
}
