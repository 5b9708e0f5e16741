#include "convert/files/sources.h"

#include <libdeflate.h>

#include "base/text.h"
#include "convert/files/links.h"

/* A host that never runs out of candidates must not keep a job busy. */
#define MAX_CANDIDATES 64

void sources_log(struct sources *sources, const char *format, ...)
{
	SCOPED(buffer) raw = {0};
	SCOPED(buffer) line = {0};
	va_list args;
	va_start(args, format);
	buffer_vprintf(&raw, format, args);
	va_end(args);
	text_append_escaped(&line, buffer_text(&raw));

	pthread_mutex_lock(&sources->host_lock);
	uint32_t told = sources->logged.count;
	intern_string(&sources->logged, buffer_text(&line), line.size);
	if (sources->logged.count > told)
		sources->host->log(sources->host->context, buffer_text(&line));
	pthread_mutex_unlock(&sources->host_lock);
}

void sources_progress(struct sources *sources, unsigned percent_done)
{
	pthread_mutex_lock(&sources->host_lock);
	sources->host->progress(sources->host->context, percent_done);
	pthread_mutex_unlock(&sources->host_lock);
}

static int open_candidate(struct sources *sources, const struct wanted *wanted, unsigned index,
			  struct buffer *name)
{
	pthread_mutex_lock(&sources->host_lock);
	int fd = sources->host->open_file(sources->host->context, wanted, index, name);
	pthread_mutex_unlock(&sources->host_lock);
	return fd;
}

static const struct image *known_binary(const struct sources *sources)
{
	ARRAY_FOREACH(image, &sources->images)
		if ((*image)->is_binary)
			return *image;
	return NULL;
}

bool image_has_dwarf(const struct image *image)
{
	return image && image_find_section(image, ".debug_info");
}

static const struct image *known_debug(const struct sources *sources)
{
	const struct image *debug_only = NULL;
	ARRAY_FOREACH(image, &sources->images) {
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
static bool adds_something(const struct sources *sources, const struct image *candidate)
{
	const struct image *debug = known_debug(sources);
	if ((candidate->is_binary && !known_binary(sources)) || (!candidate->is_binary && !debug) ||
	    (image_has_dwarf(candidate) && !image_has_dwarf(debug)))
		return true;
	ARRAY_FOREACH(image, &sources->images)
		if ((*image)->symtab.count >= candidate->symtab.count)
			return false;
	return true;
}

/* A file of the module itself is what its contents make it, whatever it was offered as. */
static void log_use(struct sources *sources, const struct image *image, enum file_role role,
		    const char *name)
{
	if (is_own_file(role))
		role = image->is_binary && !known_binary(sources) ? ROLE_MODULE : ROLE_DEBUG;
	sources_log(sources, "used %s as the %s", name, file_role_name(role));
}

struct image *sources_seek(struct sources *sources, const struct wanted *wanted,
			   side_file_check *check, void *context)
{
	for (unsigned index = 0; index < MAX_CANDIDATES; index++) {
		SCOPED(buffer) name = {0};
		AUTO_CLOSE int fd = open_candidate(sources, wanted, index, &name);
		if (fd < 0)
			break;

		OWNED(image) image = NULL;
		struct symd_error err;
		int r = image_open(fd, &image, &err);
		if (r >= 0)
			r = check(image, wanted, context, &err);
		if (r == -ENOMEM)
			sources->ran_out_of_memory = true;
		if (r < 0) {
			sources_log(sources, "refused %s as the %s: %s", buffer_text(&name),
				    file_role_name(wanted->role), err.message);
		} else if (!is_own_file(wanted->role) || adds_something(sources, image)) {
			log_use(sources, image, wanted->role, buffer_text(&name));
			return MOVE(image);
		}
	}
	return NULL;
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
	if (links_read_supplement(candidate, true, &own))
		return require_id("checksum", own.id, wanted->id, err);
	return require_id("build id", candidate->build_id, wanted->id, err);
}

struct image *sources_seek_dwz(struct sources *sources, const struct wanted *wanted)
{
	return sources_seek(sources, wanted, check_dwz, NULL);
}

static int check_module(const struct image *candidate, const struct wanted *wanted,
			UNUSED void *context, struct symd_error *err)
{
	uint8_t digest[HASH_WIDE_SIZE];
	return require_id("build id", identify(candidate, digest), wanted->id, err);
}

/* The build id decides if both files have one, since dwz and compression change the CRC. */
static int check_debug(const struct image *candidate, const struct wanted *wanted, void *sources,
		       struct symd_error *err)
{
	const struct image *binary = known_binary(sources);
	struct debug_link link = links_find_debug(binary);
	if (!*link.name || (binary->build_id.size && candidate->build_id.size))
		return require_id("build id", candidate->build_id, wanted->id, err);

	uint32_t crc = libdeflate_crc32(0, candidate->file.data, candidate->file.size);
	if (crc != link.crc)
		return fail(err, ESTALE, "its CRC is %08x instead of %08x", crc, link.crc);
	return 0;
}

static struct wanted describe(const struct sources *sources, enum file_role role)
{
	const char *name = role == ROLE_DEBUG ? links_find_debug(known_binary(sources)).name : "";
	return (struct wanted){role, sources_build_id(sources), name, ""};
}

static bool has_all(const struct sources *sources, enum file_role role)
{
	return image_has_dwarf(known_debug(sources)) &&
	       (role == ROLE_DEBUG || known_binary(sources));
}

static void seek_own_files(struct sources *sources, enum file_role role)
{
	while (!has_all(sources, role)) {
		struct wanted wanted = describe(sources, role);
		struct image *image = sources_seek(
			sources, &wanted, role == ROLE_DEBUG ? check_debug : check_module, sources);
		if (!image)
			return;
		if (!array_push(&sources->images, image)) {
			image_close(image);
			sources->ran_out_of_memory = true;
			return;
		}
	}
}

const struct image *sources_binary(struct sources *sources)
{
	if (!known_binary(sources) && !sources->sought_module) {
		sources->sought_module = true;
		seek_own_files(sources, ROLE_MODULE);
	}
	return known_binary(sources);
}

const struct image *sources_debug(struct sources *sources)
{
	if (has_all(sources, ROLE_DEBUG) || sources->sought_debug)
		return known_debug(sources);

	/* The binary comes first: it may have the DWARF itself, or a link to it. */
	if (!sources->sought_module)
		seek_own_files(sources, ROLE_MODULE);
	seek_own_files(sources, ROLE_DEBUG);
	sources->sought_module = true;
	sources->sought_debug = true;
	return known_debug(sources);
}

const struct image *sources_best(struct sources *sources)
{
	const struct image *debug = sources_debug(sources);
	return debug ? debug : sources_binary(sources);
}

const struct image *sources_symtab(struct sources *sources)
{
	const struct image *best = NULL;
	sources_debug(sources);
	ARRAY_FOREACH(image, &sources->images)
		if ((*image)->symtab.count > (best ? best->symtab.count : 0))
			best = *image;
	return best;
}

const struct image *sources_embedded(struct sources *sources, struct part_writer *writer)
{
	const struct image *binary = sources_binary(sources);
	const struct image_section *section =
		binary ? image_find_section(binary, MINIDEBUGINFO) : NULL;
	if (!section || sources->embedded)
		return sources->embedded;

	struct symd_error err;
	int r = image_open_packed(section->stored, &sources->embedded, &err);
	if (r == -ENOMEM)
		part_writer_fail(writer, r);
	if (r < 0)
		part_writer_note(writer, MINIDEBUGINFO ": %s", err.message);
	return sources->embedded;
}

void sources_want(struct sources *sources, enum file_role role, const struct part *previous,
		  struct part_writer *writer)
{
	/* With neither a build id nor a link, no debug file could be shown to belong. */
	const struct image *binary = known_binary(sources);
	struct wanted wanted = describe(sources, role);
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

void sources_list_lacks(const struct sources *sources, struct buffer *out)
{
	const struct image *image = sources->images.items[0];
	struct wanted wanted = describe(sources, image->is_binary ? ROLE_DEBUG : ROLE_MODULE);
	if (!image->is_binary || !image_has_dwarf(image))
		wanted_encode(out, &wanted);
	if (links_find_dwz(image, &wanted))
		wanted_encode(out, &wanted);
}

int sources_open_build_id(const struct convert_host *host, struct bytes build_id,
			  struct sources **ret, struct symd_error *err)
{
	OWNED(sources) sources = calloc(1, sizeof(*sources));
	if (!sources)
		return fail_memory(err, "starting a conversion");

	sources->host = host;
	pthread_mutex_init(&sources->host_lock, NULL);
	buffer_append(&sources->build_id, build_id.data, build_id.size);
	if (sources->build_id.failed || !array_reserve(&sources->images, 1))
		return fail_memory(err, "starting a conversion");

	*ret = MOVE(sources);
	return 0;
}

int sources_open(const struct convert_host *host, int fd, const char *name, struct sources **ret,
		 struct symd_error *err)
{
	OWNED(image) image = NULL;
	uint8_t digest[HASH_WIDE_SIZE];
	int r = image_open(fd, &image, err);
	if (r < 0)
		return *name ? fail_within(err, r, "%s", name) : r;
	r = sources_open_build_id(host, identify(image, digest), ret, err);
	if (r < 0)
		return r;

	if (*name)
		log_use(*ret, image, ROLE_MODULE, name);
	(*ret)->images.items[0] = MOVE(image);
	(*ret)->images.count = 1;
	return 0;
}

void sources_close(struct sources *sources)
{
	if (!sources)
		return;
	ARRAY_FOREACH(image, &sources->images)
		image_close(*image);
	free(sources->images.items);
	image_close(sources->embedded);
	buffer_clear(&sources->build_id);
	interner_clear(&sources->logged);
	pthread_mutex_destroy(&sources->host_lock);
	free(sources);
}

struct bytes sources_build_id(const struct sources *sources)
{
	return buffer_bytes(&sources->build_id);
}
