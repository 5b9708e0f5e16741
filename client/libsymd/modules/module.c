#include "libsymd/modules/module.h"

#include <fcntl.h>

#include "base/text.h"
#include "libsymd/modules/archive.h"

/* A module that could get better is loaded again after this, then ever more rarely. */
#define FIRST_RECHECK_MS 1000
#define LAST_RECHECK_MS 64000

#define SYMBOLS PART_BIT(PART_SYMBOLS)
#define ALL_API_PARTS (SYMD_PART_SYMBOLS | SYMD_PART_LINES | SYMD_PART_UNWIND)

_Static_assert(SYMD_PART_SYMBOLS == SYMBOLS && SYMD_PART_LINES == PART_BIT(PART_LINES) &&
		       SYMD_PART_UNWIND == PART_BIT(PART_UNWIND),
	       "enum symd_part is a set of part kinds");

int module_parts_of(uint32_t api_parts, uint32_t *ret, struct symd_error *err)
{
	if (api_parts & ~(uint32_t)ALL_API_PARTS)
		return fail(err, EINVAL, "unknown parts in %#x", api_parts);
	*ret = api_parts | SYMBOLS;
	return 0;
}

/* ---- Staying up to date ---- */

static void set_part(struct symd_module *module, enum part_kind kind, struct part *part)
{
	part_unref(module->parts[kind]);
	module->parts[kind] = part;
}

static int adopt_part(struct client_module *module, int fd, struct symd_error *err)
{
	OWNED(part) part = NULL;
	int r = part_open(fd, &part, err);
	if (r < 0)
		return r;
	enum part_kind kind = part->header->kind;
	if (!bytes_equal(part->build_id, module->build_id))
		return fail_reply(err, "map");

	/* The old mapping has its pages in place already. */
	const struct part *old = module->index.parts[kind];
	if (!old || old->header->checksum != part->header->checksum)
		set_part(&module->index, kind, MOVE(part));
	module->mapped |= PART_BIT(kind);
	return 0;
}

static void drop_stray_companions(struct client_module *module)
{
	struct part **parts = module->index.parts;
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		enum part_kind parent = part_kind_parent(kind);
		if (parent != kind && parts[kind] &&
		    !part_accompanies(parts[kind], parts[parent])) {
			set_part(&module->index, kind, NULL);
			module->mapped &= ~PART_BIT(kind);
			module->up_to_date &= ~PART_BIT(kind);
		}
	}
}

static int map_parts(struct client_module *module, uint32_t parts, struct arena *arena,
		     struct symd_error *err)
{
	Symd__PartKind kinds[PART_KIND_COUNT];
	Symd__MapRequest request = SYMD__MAP_REQUEST__INIT;
	request.build_id = bytes_to_wire(module->key);
	request.parts = kinds;
	request.n_parts = list_part_kinds(parts, kinds);

	SCOPED(fd_list) received = {0};
	struct client_call call = CALL(MAP, .map = &request, .timeout_ms = LONGEST_WAIT_MS);
	call.received = &received;
	int r = connection_call(&module->symd->connection, &call, 1, arena, err);
	for (size_t i = 0; r == 0 && i < received.count; i++)
		r = adopt_part(module, received.fds[i], err);
	drop_stray_companions(module);
	if (r != -EPROTONOSUPPORT && r != -ETOOMANYREFS)
		return r;
	module->symd->met_other_format = true;
	return 0;
}

static uint32_t existing_parts(const Symd__LoadReply *reply)
{
	uint32_t parts = 0;
	for (size_t i = 0; i < reply->n_parts; i++)
		if ((unsigned)reply->parts[i]->kind < PART_KIND_COUNT)
			parts |= PART_BIT(reply->parts[i]->kind);
	return parts;
}

/* An index has one status for all its missing parts, so a new one makes the others out of date. */
static void note_state(struct client_module *module, uint32_t parts, const Symd__ModuleState *state)
{
	enum symd_status status = (enum symd_status)state->status;
	if (state->generation != module->generation)
		module->mapped = module->up_to_date = 0;
	module->generation = state->generation;
	if (status != SYMD_OK || !module->up_to_date) {
		module->up_to_date &= module->mapped;
		module->index.status = status < STATUS_COUNT ? status : SYMD_FAILED;
		buffer_clear(&module->reason);
		buffer_append(&module->reason, state->reason.data, state->reason.len);
	}

	if ((status != SYMD_OK || state->wanted_count) && !module->recheck_ms) {
		module->backoff_ms = MAX(module->backoff_ms, FIRST_RECHECK_MS);
		module->recheck_ms = monotonic_ms() + module->backoff_ms;
	}
	if (status != SYMD_PENDING)
		module->up_to_date |= parts;
}

static int module_update(struct client_module *module, struct load *load, struct symd_error *err)
{
	int r = module_load(module, load, err);
	if (r < 0)
		return r;
	note_state(module, load->parts, load->state);

	uint32_t due = load->parts & existing_parts(load->reply) & ~module->mapped;
	if (due && client_maps(module->symd) && (r = map_parts(module, due, load->arena, err)) < 0)
		module->up_to_date = 0;
	return r;
}

/* A part can be replaced or evicted between two requests. */
static bool missed_a_part(const struct client_module *module, const struct load *load)
{
	bool has_all = load->state->status == SYMD__STATUS__STATUS_OK;
	uint32_t offered = has_all ? load->parts : load->parts & existing_parts(load->reply);
	return client_maps(module->symd) && (offered & ~module->mapped);
}

static int update_parts(struct client_module *module, uint32_t parts, uint64_t deadline_ms,
			struct symd_error *err)
{
	SCOPED(arena) arena = {0};
	struct load load = {.parts = parts, .deadline_ms = deadline_ms, .arena = &arena};
	for (unsigned tries = 0; tries < MAX_RELOADS; tries++) {
		int r = module_update(module, &load, err);
		if (r < 0 || !missed_a_part(module, &load))
			return r;
	}
	module->up_to_date = 0;
	return fail(err, EAGAIN, "the index of %s is evicted as fast as it is built",
		    module_name(module));
}

/* Nobody asked for this, so if the daemon cannot be reached, what is mapped still serves. */
static int recheck(struct client_module *module, uint32_t parts, uint64_t deadline_ms,
		   struct symd_error *err)
{
	uint32_t up_to_date = module->up_to_date;
	uint64_t generation = module->generation;
	module->recheck_ms = module->up_to_date = 0;
	module->backoff_ms = MIN(2 * module->backoff_ms, LAST_RECHECK_MS);
	int r = update_parts(module, parts, deadline_ms, err);
	if (r == 0 || module->generation != generation)
		return r;

	module->up_to_date = up_to_date;
	module->recheck_ms = monotonic_ms() + module->backoff_ms;
	return parts & ~up_to_date ? r : 0;
}

int module_prepare(struct client_module *module, uint32_t parts, uint64_t deadline_ms,
		   struct symd_error *err)
{
	if (module_is_prepared(module, parts))
		return 0;
	module->symd->epoch++;
	return recheck_is_due(module->recheck_ms) ? recheck(module, parts, deadline_ms, err)
						  : update_parts(module, parts, deadline_ms, err);
}

bool module_lend(struct client_module *module, struct symd_result *result)
{
	struct symd_module *index = &module->index;
	for (size_t kind = 0; kind < PART_KIND_COUNT; kind++)
		if (index->parts[kind] && !result_hold(result, index->parts[kind]))
			return false;

	const struct buffer *reason = &module->reason;
	index->reason =
		reason->size ? arena_string(&result->arena, reason->data, reason->size) : NULL;
	return index->reason || !reason->size;
}

bool module_was_lost(struct client_module *module, const Symd__ModuleState *state)
{
	if (state->status == SYMD__STATUS__STATUS_OK ||
	    state->status == SYMD__STATUS__STATUS_FAILED ||
	    (enum symd_status)state->status == module->index.status)
		return false;
	module->up_to_date = 0;
	return true;
}

void symd_module_refresh(struct symd_module *handle)
{
	struct client_module *module = client_module_of(handle);
	module->symd->epoch++;
	module->up_to_date = module->backoff_ms = 0;
	module->debug_file_was_sought = false;
	module->served.local_problem = NULL;
	if (module->served.local)
		symd_module_refresh(module->served.local);
	module->recheck_ms = 0;
}

void module_forget(struct client_module *module)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		set_part(&module->index, kind, NULL);
	module->mapped = 0;
	symd_module_refresh(&module->index);
}

/* ---- Opening and closing ---- */

static struct symd_module *module_new(struct symd *symd)
{
	struct client_module *module = calloc(1, sizeof(*module));
	if (!module)
		return NULL;
	module->symd = symd;
	module->fd = -1;
	LIST_INSERT_HEAD(&symd->modules, module, link);
	return &module->index;
}

int module_open_file(const struct client_module *module)
{
	if (module->fd < 0)
		return module->path ? open_file_or_member(module->path) : -ENOENT;
	int fd = fcntl(module->fd, F_DUPFD_CLOEXEC, 0);
	return fd < 0 ? -errno : fd;
}

int module_set_build_id(struct client_module *module, struct bytes id, struct symd_error *err)
{
	const char *copy = arena_string(&module->strings, id.data, id.size);
	if (!copy)
		return fail_memory(err, "opening a module");
	module->build_id = module->key = bytes_of(copy, id.size);
	return 0;
}

void symd_module_close(struct symd_module *handle)
{
	struct client_module *module = client_module_of(handle);
	if (!module)
		return;
	LIST_REMOVE(module, link);
	module_forget(module);
	symd_module_close(module->served.local);
	close_owned(&module->fd);
	buffer_clear(&module->reason);
	arena_clear(&module->strings);
	free(module);
}

static int wait_for_symbols(struct client_module *module, uint32_t parts, struct symd_error *err)
{
	SCOPED(arena) arena = {0};
	struct load load = {
		.parts = parts, .deadline_ms = client_deadline(module->symd), .arena = &arena};
	int r = module_update(module, &load, err);
	if (r == 0 && module->index.status == SYMD_PENDING &&
	    !(existing_parts(load.reply) & SYMBOLS)) {
		load = (struct load){.parts = SYMBOLS, .deadline_ms = NO_DEADLINE, .arena = &arena};
		r = module_update(module, &load, err);
	}
	if (r < 0)
		return r;
	if (!(existing_parts(load.reply) & SYMBOLS))
		return fail(err, ENOEXEC, "%s: %s", module_name(module),
			    buffer_text(&module->reason));
	if (missed_a_part(module, &load))
		module->up_to_date = 0;
	return 0;
}

/* `fd` is -1 if the file is to be opened by its path. */
static int open_file(struct symd *symd, int fd, const char *path, uint32_t parts,
		     struct symd_module **ret, struct symd_error *err)
{
	int r = module_parts_of(parts, &parts, err);
	if (r < 0)
		return r;

	OWNED(symd_module) handle = module_new(symd);
	if (!handle)
		return fail_memory(err, "opening a module");
	struct client_module *module = client_module_of(handle);
	if (path && !(module->path = absolute_path(&module->strings, path)))
		return fail_errno(err, "cannot open %s", path);
	if (fd >= 0 && (module->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) < 0)
		return fail_errno(err, "cannot keep %s open", module_name(module));

	module->has_file = !symd->connection.server;
	r = module->has_file ? wait_for_symbols(module, parts, err)
			     : module_open_served(module, err);
	if (r == 0)
		*ret = MOVE(handle);
	return r;
}

int symd_module_open(struct symd *symd, const char *path, uint32_t parts, struct symd_module **ret,
		     struct symd_error *err)
{
	if (!path || !*path)
		return fail(err, ENOENT, "a module's path is empty");
	return open_file(symd, -1, path, parts, ret, err);
}

int symd_module_open_fd(struct symd *symd, int fd, const char *path, uint32_t parts,
			struct symd_module **ret, struct symd_error *err)
{
	if (fd < 0)
		return fail(err, EBADF, "%d is not a descriptor", fd);
	return open_file(symd, fd, path, parts, ret, err);
}

int symd_module_open_build_id(struct symd *symd, const void *build_id, size_t size,
			      struct symd_module **ret, struct symd_error *err)
{
	if (size == 0 || size > BUILD_ID_MAX_SIZE)
		return fail(err, EINVAL, "a build id has 1 to %d bytes, not %zu", BUILD_ID_MAX_SIZE,
			    size);

	OWNED(symd_module) handle = module_new(symd);
	if (!handle)
		return fail_memory(err, "opening a module");
	int r = module_set_build_id(client_module_of(handle), bytes_of(build_id, size), err);
	if (r == 0)
		*ret = MOVE(handle);
	return r;
}

const uint8_t *symd_module_build_id(const struct symd_module *handle, size_t *ret_size)
{
	struct client_module *module = client_module_of(handle);
	*ret_size = module->build_id.size;
	return module->build_id.data;
}

const char *module_name(struct client_module *module)
{
	if (module->path || module->name)
		return module->path ? module->path : module->name;

	SCOPED(buffer) hex = {0};
	text_append_hex(&hex, module->build_id);
	module->name = hex.size ? arena_string(&module->strings, hex.data, hex.size) : NULL;
	return module->name ? module->name : "the file";
}
