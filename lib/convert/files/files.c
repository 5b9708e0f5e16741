#include "convert/files/files.h"

#include <libdeflate.h>

#include "base/hash.h"
#include "base/text.h"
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

static const struct image *known_binary(const struct module_files *files)
{
	ARRAY_FOREACH(image, &files->images)
		if ((*image)->is_binary)
			return *image;
	return NULL;
}

static const struct image *known_debug(const struct module_files *files)
{
	const struct image *debug_only = NULL;
	ARRAY_FOREACH(image, &files->images) {
		if (!(*image)->is_binary && !debug_only)
			debug_only = *image;
		if (image_has_dwarf(*image))
			return *image;
	}
	return debug_only;
}

static bool is_own_file(enum file_role role)
{
	return role == ROLE_MODULE || role == ROLE_DEBUG;
}

/* The same file often comes under several roles. */
static bool adds_something(const struct module_files *files, const struct image *candidate)
{
	const struct image *debug = known_debug(files);
	if ((candidate->is_binary && !known_binary(files)) || (!candidate->is_binary && !debug) ||
	    (image_has_dwarf(candidate) && !image_has_dwarf(debug)))
		return true;
	ARRAY_FOREACH(image, &files->images)
		if ((*image)->symtab.count >= candidate->symtab.count)
			return false;
	return true;
}

/* A file of the module itself is what its contents make it, whatever it was offered as. */
static void log_use(struct module_files *files, const struct image *image, enum file_role role,
		    const char *name)
{
	if (is_own_file(role))
		role = image->is_binary && !known_binary(files) ? ROLE_MODULE : ROLE_DEBUG;
	files_log(files, "used %s as the %s", name, file_role_name(role));
}

struct image *files_seek(struct module_files *files, const struct wanted *wanted,
			 side_file_check *check, void *context)
{
	for (unsigned index = 0; index < MAX_CANDIDATES; index++) {
		SCOPED(buffer) name = {0};
		pthread_mutex_lock(&files->host_lock);
		AUTO_CLOSE int fd =
			files->host->open_file(files->host->context, wanted, index, &name);
		pthread_mutex_unlock(&files->host_lock);
		if (fd < 0)
			break;

		OWNED(image) image = NULL;
		struct symd_error err;
		int r = image_open(fd, &image, &err);
		if (r >= 0)
			r = check(image, wanted, context, &err);
		if (r == -ENOMEM)
			files->ran_out_of_memory = true;
		if (r < 0) {
			files_log(files, "refused %s as the %s: %s", buffer_text(&name),
				  file_role_name(wanted->role), err.message);
		} else if (!is_own_file(wanted->role) || adds_something(files, image)) {
			log_use(files, image, wanted->role, buffer_text(&name));
			return MOVE(image);
		}
	}
	return NULL;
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

static struct bytes identify(const struct image *image, uint8_t digest[HASH_WIDE_SIZE])
{
	if (image->build_id.size)
		return image->build_id;
	hash_bytes_wide(image->file, digest);
	return bytes_of(digest, HASH_WIDE_SIZE);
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
			UNUSED void *context, struct symd_error *err)
{
	uint8_t digest[HASH_WIDE_SIZE];
	return require_id("build id", identify(candidate, digest), wanted->id, err);
}

/* The build id decides if both files have one, since dwz and compression change the CRC. */
static int check_debug(const struct image *candidate, const struct wanted *wanted, void *files,
		       struct symd_error *err)
{
	const struct image *binary = known_binary(files);
	struct elf_debug_link link = find_debug_link(binary);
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

static bool has_all(const struct module_files *files, enum file_role role)
{
	return image_has_dwarf(known_debug(files)) && (role == ROLE_DEBUG || known_binary(files));
}

static void seek_own_files(struct module_files *files, enum file_role role)
{
	while (!has_all(files, role)) {
		struct wanted wanted = describe(files, role);
		struct image *image = files_seek(
			files, &wanted, role == ROLE_DEBUG ? check_debug : check_module, files);
		if (!image)
			return;
		if (!array_push(&files->images, image)) {
			image_close(image);
			files->ran_out_of_memory = true;
			return;
		}
	}
}

const struct image *files_binary(struct module_files *files)
{
	if (!known_binary(files) && !files->sought_module) {
		files->sought_module = true;
		seek_own_files(files, ROLE_MODULE);
	}
	return known_binary(files);
}

const struct image *files_debug(struct module_files *files)
{
	if (has_all(files, ROLE_DEBUG) || files->sought_debug)
		return known_debug(files);

	/* The binary comes first: it may have the DWARF itself, or a link to it. */
	if (!files->sought_module)
		seek_own_files(files, ROLE_MODULE);
	seek_own_files(files, ROLE_DEBUG);
	files->sought_module = true;
	files->sought_debug = true;
	return known_debug(files);
}

const struct image *files_best(struct module_files *files)
{
	const struct image *debug = files_debug(files);
	return debug ? debug : files_binary(files);
}

const struct image *files_symtab(struct module_files *files)
{
	const struct image *best = NULL;
	files_debug(files);
	ARRAY_FOREACH(image, &files->images)
		if ((*image)->symtab.count > (best ? best->symtab.count : 0))
			best = *image;
	return best;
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

void files_list_lacks(const struct module_files *files, struct buffer *out)
{
	const struct image *image = files->images.items[0];
	struct wanted wanted = describe(files, image->is_binary ? ROLE_DEBUG : ROLE_MODULE);
	if (!image->is_binary || !image_has_dwarf(image))
		wanted_encode(out, &wanted);
	if (find_dwz_link(image, &wanted))
		wanted_encode(out, &wanted);
}

int files_open_build_id(const struct convert_host *host, struct bytes build_id,
			struct module_files **ret, struct symd_error *err)
{
	OWNED(module_files) files = calloc(1, sizeof(*files));
	if (!files)
		return fail_memory(err, "starting a conversion");

	files->host = host;
	pthread_mutex_init(&files->host_lock, NULL);
	buffer_append(&files->build_id, build_id.data, build_id.size);
	if (files->build_id.failed || !array_reserve(&files->images, 1))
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
	r = files_open_build_id(host, identify(image, digest), ret, err);
	if (r < 0)
		return r;

	if (*name)
		log_use(*ret, image, ROLE_MODULE, name);
	(*ret)->images.items[0] = MOVE(image);
	(*ret)->images.count = 1;
	return 0;
}

void files_close(struct module_files *files)
{
	if (!files)
		return;
	ARRAY_FOREACH(image, &files->images)
		image_close(*image);
	free(files->images.items);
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
