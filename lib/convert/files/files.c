#include "convert/files/files.h"

#include <libdeflate.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/text.h"
#include "convert/elf/fingerprint.h"
#include "convert/elf/substance.h"
#include "elf/notes.h"

/* A host that never runs out of candidates must not keep a job busy. */
#define MAX_CANDIDATES 64

PRINTF(2) static void files_log(struct module_files *files, const char *format, ...)
{
	SCOPED(buffer) raw = {0};
	SCOPED(buffer) line = {0};
	va_list args;
	va_start(args, format);
	buffer_vprintf(&raw, format, args);
	va_end(args);
	text_append_escaped(&line, buffer_text(&raw));

	pthread_mutex_lock(&files->host_lock);
	uint32_t told = files->logged.count;
	intern_string(&files->logged, buffer_text(&line), line.size);
	if (files->logged.count > told)
		files->host->log(files->host->context, buffer_text(&line));
	pthread_mutex_unlock(&files->host_lock);
}

void files_progress(struct module_files *files, unsigned percent_done)
{
	pthread_mutex_lock(&files->host_lock);
	files->host->progress(files->host->context, percent_done);
	pthread_mutex_unlock(&files->host_lock);
}

/* The preferred file if it passes the test, and otherwise the first that does. */
static const struct image *choose(const struct module_files *files,
				  bool (*test)(const struct image *))
{
	if (files->own.count && test(files->own.items[files->preferred].image))
		return files->own.items[files->preferred].image;
	ARRAY_FOREACH(file, &files->own)
		if (test(file->image))
			return file->image;
	return NULL;
}

static bool is_binary(const struct image *image)
{
	return image->is_binary;
}

static bool is_debug_only(const struct image *image)
{
	return !image->is_binary && !image->sym;
}

static bool is_breakpad(const struct image *image)
{
	return image->sym;
}

static bool is_elf(const struct image *image)
{
	return !image->sym;
}

static const struct image *known_binary(const struct module_files *files)
{
	return choose(files, is_binary);
}

/* False after the last. */
static bool ask_host(struct module_files *files, const struct wanted *wanted, unsigned index,
		     int *ret_fd, struct buffer *name)
{
	pthread_mutex_lock(&files->host_lock);
	*ret_fd = index < MAX_CANDIDATES
			  ? files->host->open_file(files->host->context, wanted, index, name)
			  : -ENOENT;
	pthread_mutex_unlock(&files->host_lock);
	return *ret_fd >= 0;
}

static void refuse(struct module_files *files, const char *name, enum file_role role,
		   const struct symd_error *err)
{
	if (err->code == ENOMEM)
		files->ran_out_of_memory = true;
	files_log(files, "refused %s as the %s: %s", name, file_role_name(role), err->message);
}

static void log_use(struct module_files *files, const char *name, enum file_role role)
{
	if (*name)
		files_log(files, "used %s as the %s", name, file_role_name(role));
}

struct image *files_seek(struct module_files *files, const struct wanted *wanted,
			 side_file_check *check, void *context)
{
	for (unsigned index = 0;; index++) {
		SCOPED(buffer) name = {0};
		AUTO_CLOSE int fd = -1;
		if (!ask_host(files, wanted, index, &fd, &name))
			return NULL;

		OWNED(image) image = NULL;
		struct symd_error err;
		if (image_open(fd, &image, &err) >= 0 && check(image, wanted, context, &err) >= 0) {
			log_use(files, buffer_text(&name), wanted->role);
			return MOVE(image);
		}
		refuse(files, buffer_text(&name), wanted->role, &err);
	}
}

static struct elf_debug_link find_debug_link(const struct image *binary)
{
	const struct image_section *section =
		binary ? image_find_section(binary, ".gnu_debuglink") : NULL;
	if (!section)
		return (struct elf_debug_link){.name = ""};
	return elf_parse_debug_link(cursor_over(section->stored, binary->big_endian));
}

/* .debug_sup is in both files; false unless `image` is the one that was asked for. dwz stores it
 * plainly, as it is too short to gain by compression. */
static bool read_supplement(const struct image *image, bool is_supplement, struct wanted *ret)
{
	const struct image_section *section = image_find_section(image, ".debug_sup");
	if (!section)
		return false;

	struct cursor c = cursor_from(section->stored, 2, image->big_endian); /* the version */
	bool matches = cursor_u8(&c) == is_supplement;
	ret->name = cursor_string(&c);
	ret->id = cursor_bytes(&c, cursor_uleb(&c));
	return matches && !c.overrun;
}

bool find_dwz_link(const struct image *image, struct wanted *ret)
{
	*ret = (struct wanted){.role = ROLE_DWZ, .directory = ""};
	const struct image_section *link = image_find_section(image, ".gnu_debugaltlink");
	if (!link)
		return read_supplement(image, false, ret);

	struct cursor c = cursor_over(link->stored, image->big_endian);
	ret->name = cursor_string(&c);
	ret->id = cursor_bytes(&c, MIN(cursor_left(&c), BUILD_ID_MAX_SIZE));
	return true;
}

/* `kind` names the id, such as "build id". */
static int require_id(const char *kind, struct bytes found, struct bytes wanted,
		      struct symd_error *err)
{
	if (found.size == 0)
		return fail(err, ESTALE, "it has no %s", kind);
	if (bytes_equal(found, wanted))
		return 0;

	SCOPED(buffer) ids = {0};
	text_append_hex(&ids, found);
	buffer_append_text(&ids, " instead of ");
	text_append_hex(&ids, wanted);
	return fail(err, ESTALE, "its %s is %s", kind, buffer_text(&ids));
}

struct bytes module_id(const struct image *image, uint8_t digest[HASH_WIDE_SIZE])
{
	if (image->build_id.size)
		return image->build_id;
	hash_bytes_wide(image->file, digest);
	return bytes_of(digest, HASH_WIDE_SIZE);
}

struct bytes dwz_file_id(const struct image *image)
{
	struct wanted own;
	return read_supplement(image, true, &own) ? own.id : image->build_id;
}

static int check_dwz(const struct image *candidate, const struct wanted *wanted,
		     UNUSED void *context, struct symd_error *err)
{
	struct wanted own;
	if (read_supplement(candidate, true, &own))
		return require_id("checksum", own.id, wanted->id, err);
	return require_id("build id", candidate->build_id, wanted->id, err);
}

struct image *files_seek_dwz(struct module_files *files, const struct wanted *wanted)
{
	return files_seek(files, wanted, check_dwz, NULL);
}

static int check_module(const struct image *candidate, const struct wanted *wanted,
			struct symd_error *err)
{
	uint8_t digest[HASH_WIDE_SIZE];
	return require_id("build id", module_id(candidate, digest), wanted->id, err);
}

/* The build id decides if both files have one, since dwz and compression change the CRC. */
static int check_debug(const struct image *candidate, const struct wanted *wanted,
		       const struct module_files *files, struct symd_error *err)
{
	const struct image *binary = known_binary(files);
	struct elf_debug_link link = find_debug_link(binary);
	/* An older symbol file has only the start of the build id. */
	if (candidate->sym && candidate->build_id.size == DEBUG_ID_SIZE &&
	    debug_id_names(&candidate->sym->debug_id, wanted->id))
		return 0;
	if (!*link.name || (binary->build_id.size && candidate->build_id.size))
		return require_id("build id", candidate->build_id, wanted->id, err);

	uint32_t crc = libdeflate_crc32(0, candidate->file.data, candidate->file.size);
	if (crc != link.crc)
		return fail(err, ESTALE, "its CRC is %08x instead of %08x", crc, link.crc);
	return 0;
}

static struct wanted describe(const struct module_files *files, enum file_role role)
{
	const char *name = role == ROLE_DEBUG ? find_debug_link(known_binary(files)).name : "";
	return (struct wanted){role, files_build_id(files), name, ""};
}

/* Takes the image if it succeeds. */
static int add_own_file(struct module_files *files, struct image **owned, const char *name,
			struct symd_error *err)
{
	const struct image *image = *owned;
	struct own_file file = {.code = image_fingerprint(image)};
	const struct image *binary = known_binary(files);
	/* An ELF file tells from where a symbol file counts. */
	const struct image *placer = image->sym ? choose(files, is_elf) : NULL;
	bool matches = placer ? placer->header.e_phnum : code_matches(&files->code, &file.code);
	bool is_refuted =
		matches && binary && !image->is_binary && image_contradicts(binary, image);
	if (is_refuted)
		files->refused_symbols = file.code.symbols;
	if (!matches || is_refuted)
		return fail(err, ESTALE, "it has the build id, but is of other code");

	if (!array_reserve(&files->own, 1) || !(file.name = strdup(name)))
		return fail_memory(err, "opening a file");
	file.image = MOVE(*owned);
	files->own.items[files->own.count++] = file;
	code_complete(&files->code, &file.code);
	return 0;
}

/* The same file often comes under both roles. */
static bool is_open(const struct module_files *files, int fd)
{
	struct stat st, known;
	if (fstat(fd, &st) < 0)
		return false;
	ARRAY_FOREACH(file, &files->own)
		if (fstat(file->image->fd, &known) == 0 && known.st_dev == st.st_dev &&
		    known.st_ino == st.st_ino)
			return true;
	return false;
}

/* Any copy may be the only intact one, so all are opened. A debug-only file waits for its own turn,
 * by when the binary is there to check it against; unless it is known by its hash, and so has none.
 * Breakpad's files wait for all the others, and it returns whether there are any. */
static bool seek_own_files(struct module_files *files, enum file_role role, bool takes_breakpad)
{
	bool met_breakpad = false;
	for (unsigned index = 0;; index++) {
		struct wanted wanted = describe(files, role);
		SCOPED(buffer) name = {0};
		AUTO_CLOSE int fd = -1;
		if (!ask_host(files, &wanted, index, &fd, &name))
			return met_breakpad;
		if (is_open(files, fd))
			continue;

		OWNED(image) image = NULL;
		struct symd_error err;
		int r = image_open(fd, &image, &err);
		bool is_sym = r >= 0 && image->sym;
		met_breakpad |= is_sym;
		if (is_sym != takes_breakpad)
			continue;
		if (r >= 0 && role == ROLE_MODULE && !image->is_binary && image->build_id.size)
			continue;
		if (r >= 0)
			r = role == ROLE_DEBUG ? check_debug(image, &wanted, files, &err)
					       : check_module(image, &wanted, &err);
		if (r < 0 || add_own_file(files, &image, buffer_text(&name), &err) < 0)
			refuse(files, buffer_text(&name), role, &err);
	}
}

const struct image *files_binary(struct module_files *files)
{
	if (!files->sought) {
		files->sought = true;
		seek_own_files(files, ROLE_MODULE, false);
		if (seek_own_files(files, ROLE_DEBUG, false))
			seek_own_files(files, ROLE_DEBUG, true);
	}
	return known_binary(files);
}

const struct image *files_debug(struct module_files *files)
{
	files_binary(files);
	const struct image *debug = choose(files, image_has_dwarf);
	if (debug)
		return debug;
	return choose(files, choose(files, is_elf) ? is_debug_only : is_breakpad);
}

const struct image *files_breakpad(struct module_files *files)
{
	files_binary(files);
	return choose(files, is_breakpad);
}

const struct image *files_best(struct module_files *files)
{
	const struct image *debug = files_debug(files);
	return debug ? debug : files_binary(files);
}

static bool has_better_symtab(const struct image *image, const struct image *other)
{
	struct source_grade grade = symbols_grade(image, &image->symtab);
	struct source_grade other_grade = symbols_grade(other, &other->symtab);
	return grade_compare(&grade, &other_grade) > 0;
}

static bool has_symtab(const struct image *image)
{
	return image->symtab.count;
}

const struct image *files_symtab(struct module_files *files)
{
	files_binary(files);
	const struct image *first = choose(files, has_symtab), *best = first;
	ARRAY_FOREACH(file, &files->own)
		if (file->image != first && has_symtab(file->image) &&
		    has_better_symtab(file->image, best))
			best = file->image;
	return best;
}

struct code_fingerprint files_used_code(struct module_files *files)
{
	const struct image *binary = files_binary(files), *debug = files_debug(files);
	/* So that it matches no part that was made from the refused file alone. */
	struct code_fingerprint code = {.symbols = -files->refused_symbols};
	ARRAY_FOREACH(file, &files->own)
		if (file->image == debug)
			code = file->code;
	ARRAY_FOREACH(file, &files->own)
		if (file->image == binary)
			code_complete(&code, &file->code);
	return code;
}

/* A file is what its contents make it, whatever it was offered as. */
void files_log_use(struct module_files *files)
{
	const struct image *binary = files_binary(files), *debug = files_debug(files);
	const struct image *symtab = files_symtab(files), *breakpad = files_breakpad(files);
	ARRAY_FOREACH(file, &files->own)
		if (file->image == binary || file->image == debug || file->image == symtab ||
		    file->image == breakpad)
			log_use(files, file->name,
				file->image == binary ? ROLE_MODULE : ROLE_DEBUG);
}

const struct image *files_embedded(struct module_files *files, struct part_writer *writer)
{
	const struct image *binary = files_binary(files);
	const struct image_section *section =
		binary ? image_find_section(binary, MINIDEBUGINFO) : NULL;
	if (!section || files->embedded)
		return files->embedded;

	struct symd_error err;
	int r = image_open_packed(section->stored, &files->embedded, &err);
	if (r == -ENOMEM)
		part_writer_fail(writer, r);
	if (r < 0)
		part_writer_damage(writer, SOURCE_OTHER, MINIDEBUGINFO ": %s", err.message);
	return files->embedded;
}

void files_want(struct module_files *files, enum file_role role, const struct part *previous,
		struct part_writer *writer)
{
	/* With neither a build id nor a link, no debug file could be shown to belong. */
	const struct image *binary = known_binary(files);
	struct wanted wanted = describe(files, role);
	if (binary && !binary->build_id.size && !*wanted.name)
		return;
	if (!previous) {
		part_writer_want(writer, &wanted);
		return;
	}

	struct cursor c = part_wanted(previous);
	for (struct wanted before; wanted_decode(&c, &before);)
		if (before.role == role)
			part_writer_want(writer, *wanted.name ? &wanted : &before);
}

bool files_first_has_dwarf(const struct module_files *files)
{
	return image_has_dwarf(files->own.items[0].image);
}

void files_list_lacks(const struct module_files *files, struct buffer *out)
{
	const struct image *image = files->own.items[0].image;
	struct wanted wanted = describe(files, image->is_binary ? ROLE_DEBUG : ROLE_MODULE);
	if (!image->is_binary || !image_has_dwarf(image))
		wanted_encode(out, &wanted);
	if (find_dwz_link(image, &wanted))
		wanted_encode(out, &wanted);
}

int files_open_build_id(const struct convert_host *host, struct bytes build_id,
			const struct code_fingerprint *code, struct module_files **ret,
			struct symd_error *err)
{
	OWNED(module_files) files = calloc(1, sizeof(*files));
	if (!files)
		return fail_memory(err, "starting a conversion");

	files->host = host;
	files->code = *code;
	pthread_mutex_init(&files->host_lock, NULL);
	buffer_append(&files->build_id, build_id.data, build_id.size);
	if (files->build_id.failed)
		return fail_memory(err, "starting a conversion");

	*ret = MOVE(files);
	return 0;
}

int files_open(const struct convert_host *host, int fd, const char *name, struct module_files **ret,
	       struct symd_error *err)
{
	OWNED(image) image = NULL;
	uint8_t digest[HASH_WIDE_SIZE];
	int r = image_open(fd, &image, err);
	if (r < 0)
		return *name ? fail_within(err, r, "%s", name) : r;

	OWNED(module_files) files = NULL;
	r = files_open_build_id(host, module_id(image, digest), &(struct code_fingerprint){0},
				&files, err);
	if (r >= 0)
		r = add_own_file(files, &image, name, err);
	if (r >= 0)
		*ret = MOVE(files);
	return r;
}

void files_close(struct module_files *files)
{
	if (!files)
		return;
	ARRAY_FOREACH(file, &files->own) {
		image_close(file->image);
		free(file->name);
	}
	free(files->own.items);
	image_close(files->embedded);
	buffer_clear(&files->build_id);
	interner_clear(&files->logged);
	pthread_mutex_destroy(&files->host_lock);
	free(files);
}

struct bytes files_build_id(const struct module_files *files)
{
	return buffer_bytes(&files->build_id);
}

const struct code_fingerprint *files_code(const struct module_files *files)
{
	return &files->code;
}
