#include "convert/sources.h"

#include <libdeflate.h>

#include "base/text.h"
#include "convert/dwarf/dwz.h"

/* A host that never runs out of candidates must not keep a job busy. */
#define MAX_CANDIDATES 64

/* What .gnu_debuglink says of the debug file. */
struct debug_link {
	const char *name; /* empty if there is no link */
	uint32_t crc;
};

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

/* A file of the module itself is what its contents make it, whatever it was offered as. */
static void log_use(struct sources *sources, const struct image *image, enum file_role role,
		    const char *name)
{
	if (role == ROLE_MODULE || role == ROLE_DEBUG)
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
		if (r >= 0) {
			log_use(sources, image, wanted->role, buffer_text(&name));
			return MOVE(image);
		}
		if (r == -ENOMEM)
			sources->ran_out_of_memory = true;
		if (r != -EALREADY)
			sources_log(sources, "refused %s as the %s: %s", buffer_text(&name),
				    file_role_name(wanted->role), err.message);
	}
	return NULL;
}

int require_id(const char *kind, struct bytes found, struct bytes wanted, struct symd_error *err)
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

static struct debug_link read_debug_link(const struct image *binary)
{
	const struct image_section *section =
		binary ? image_find_section(binary, ".gnu_debuglink") : NULL;
	if (!section)
		return (struct debug_link){.name = ""};

	struct cursor c = cursor_over(section->stored, binary->big_endian);
	const char *name = cursor_string(&c);
	cursor_skip(&c, 3 - strlen(name) % 4);
	uint32_t crc = cursor_u32(&c);
	return (struct debug_link){c.overrun ? "" : name, crc};
}

/* The same file often comes under several roles; one that adds nothing is passed over quietly. */
static int require_news(const struct sources *sources, const struct image *candidate,
			struct symd_error *err)
{
	const struct image *debug = known_debug(sources);
	if ((candidate->is_binary && !known_binary(sources)) || (!candidate->is_binary && !debug) ||
	    (image_has_dwarf(candidate) && !image_has_dwarf(debug)))
		return 0;
	ARRAY_FOREACH(image, &sources->images)
		if ((*image)->symtab.count >= candidate->symtab.count)
			return fail(err, EALREADY, "it adds nothing");
	return 0;
}

static int check_module(const struct image *candidate, const struct wanted *wanted, void *sources,
			struct symd_error *err)
{
	uint8_t digest[HASH_WIDE_SIZE];
	int r = require_id("build id", identify(candidate, digest), wanted->id, err);
	return r < 0 ? r : require_news(sources, candidate, err);
}

/* The build id decides if both files have one, since dwz and compression change the CRC. */
static int check_debug(const struct image *candidate, const struct wanted *wanted, void *sources,
		       struct symd_error *err)
{
	const struct image *binary = known_binary(sources);
	struct debug_link link = read_debug_link(binary);
	if (!*link.name || (binary->build_id.size && candidate->build_id.size)) {
		int r = require_id("build id", candidate->build_id, wanted->id, err);
		return r < 0 ? r : require_news(sources, candidate, err);
	}

	uint32_t crc = libdeflate_crc32(0, candidate->file.data, candidate->file.size);
	if (crc != link.crc)
		return fail(err, ESTALE, "its CRC is %08x instead of %08x", crc, link.crc);
	return require_news(sources, candidate, err);
}

static struct wanted describe(const struct sources *sources, enum file_role role)
{
	const char *name = role == ROLE_DEBUG ? read_debug_link(known_binary(sources)).name : "";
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
	if (dwz_wanted_by(image, &wanted))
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
	(*ret)->images.items[(*ret)->images.count++] = MOVE(image);
	return 0;
}

void sources_close(struct sources *sources)
{
	if (!sources)
		return;
	ARRAY_FOREACH(image, &sources->images)
		image_close(*image);
	free(sources->images.items);
	buffer_clear(&sources->build_id);
	interner_clear(&sources->logged);
	pthread_mutex_destroy(&sources->host_lock);
	free(sources);
}

struct bytes sources_build_id(const struct sources *sources)
{
	return buffer_bytes(&sources->build_id);
}
