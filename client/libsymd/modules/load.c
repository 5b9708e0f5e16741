/* The conversation that gets a module's parts built: offer, hear what is wanted, offer, wait. */
#include <fcntl.h>

#include "base/hash.h"
#include "libsymd/modules/module.h"
#include "libsymd/modules/search.h"

#define PROGRESS_INTERVAL_MS 200

/* The files of one `load`. The module's own comes first, in every one: the daemon may have let go
 * of it since the last. */
struct offer {
	struct fd_list fds;
	Symd__File files[MAX_FILES];
	Symd__File *pointers[MAX_FILES];
	size_t own_count; /* 1 if the module's file is among them */
};

struct loading {
	struct client_module *module;
	struct load *load;
	struct offer offer;
	struct search search;
	struct int_map sought; /* hashes of the wanted files that have been looked for */
	bool progress_shown;
};

static void loading_clear(struct loading *loading)
{
	const struct symd_options *options = &loading->module->symd->options;
	if (loading->progress_shown)
		options->progress(options->progress_context, module_name(loading->module), 100);
	fd_list_clear(&loading->offer.fds);
	search_clear(&loading->search);
	int_map_clear(&loading->sought);
}

size_t list_part_kinds(uint32_t parts, Symd__PartKind kinds[PART_KIND_COUNT])
{
	size_t count = 0;
	for (; parts; parts &= parts - 1)
		kinds[count++] = (Symd__PartKind)trailing_zeros(parts);
	return count;
}

/* Takes `fd`. The name and id must outlast the offer. */
static void offer_add(struct offer *offer, int fd, enum file_role role, struct bytes id,
		      const char *name)
{
	size_t i = offer->fds.count++;
	offer->fds.fds[i] = fd;
	offer->files[i] = (Symd__File)SYMD__FILE__INIT;
	offer->files[i].role = (Symd__FileRole)role;
	offer->files[i].id = bytes_to_wire(id);
	offer->files[i].name = text_to_wire(name);
	offer->pointers[i] = &offer->files[i];
}

static void offer_keep(struct offer *offer, size_t count)
{
	while (offer->fds.count > count)
		close(offer->fds.fds[--offer->fds.count]);
}

/* An empty `build_id` asks for that of the offered file. */
static int send_offer(struct loading *loading, struct bytes build_id, uint32_t parts,
		      uint32_t timeout_ms, struct symd_error *err)
{
	Symd__PartKind kinds[PART_KIND_COUNT];
	Symd__LoadRequest request = SYMD__LOAD_REQUEST__INIT;
	request.build_id = bytes_to_wire(build_id);
	request.files = loading->offer.pointers;
	request.n_files = loading->offer.fds.count;
	request.parts = kinds;
	request.n_parts = list_part_kinds(parts, kinds);

	struct load *load = loading->load;
	struct call call = CALL(LOAD, .load = &request, .timeout_ms = timeout_ms);
	call.offered = &loading->offer.fds;
	int r = connection_call(&loading->module->symd->connection, &call, 1, load->arena, err);
	if (r < 0)
		return r;
	if (call.reply->n_modules != 1)
		return fail_reply(err, "load");
	load->reply = call.reply->load;
	load->state = call.reply->modules[0];
	return 0;
}

static bool is_pending(const struct load *load)
{
	return load->state->status == SYMD__STATUS__STATUS_PENDING;
}

static bool lacks_file(const struct load *load)
{
	return load->state->status == SYMD__STATUS__STATUS_UNKNOWN_MODULE ||
	       load->state->status == SYMD__STATUS__STATUS_NEEDS_FILE;
}

/* ---- The module's own file ---- */

/* The file at the module's path has changed, perhaps only in its permissions or links. */
static int check_same_module(struct loading *loading, struct symd_error *err)
{
	const struct load *load = loading->load;
	int r;
	do
		r = send_offer(loading, (struct bytes){0}, 0, LONGEST_WAIT_MS, err);
	while (r == 0 && is_pending(load) && !load->reply->build_id.len);
	if (r < 0 && r != -ENOEXEC)
		return r;

	struct client_module *module = loading->module;
	module->has_file =
		r == 0 && bytes_equal(bytes_from_wire(load->reply->build_id), module->build_id);
	loading->offer.own_count = module->has_file;
	offer_keep(&loading->offer, loading->offer.own_count);
	return 0;
}

static int open_own_file(const struct client_module *module, struct file_identity *ret_identity)
{
	AUTO_CLOSE int fd = module->fd >= 0 ? fcntl(module->fd, F_DUPFD_CLOEXEC, 0)
					    : open_regular(module->path);
	if (fd < 0)
		return module->fd >= 0 ? -errno : fd;
	int r = file_identify(fd, ret_identity);
	return r < 0 ? r : MOVE_FD(fd);
}

/* Once the module is open, the daemon may well do without a file that has gone. */
static int offer_own_file(struct loading *loading, struct symd_error *err)
{
	struct client_module *module = loading->module;
	struct file_identity identity;
	int fd = module->has_file ? open_own_file(module, &identity) : -ENOENT;
	if (fd < 0 && module->build_id.size)
		return 0;
	if (fd < 0)
		return fail(err, -fd, "cannot open %s: %s", module_name(module), file_problem(fd));

	offer_add(&loading->offer, fd, ROLE_MODULE, (struct bytes){0}, module->path);
	loading->offer.own_count = 1;
	bool changed = module->build_id.size && !file_identity_equal(&identity, &module->identity);
	int r = changed ? check_same_module(loading, err) : 0;
	if (r == 0)
		module->identity = identity;
	return r;
}

/* ---- Side files ---- */

/* Full batches ask for no parts, so that those are built once, when the last has come. */
static int offer_side_file(void *context, int fd, const struct wanted *wanted, const char *path,
			   struct symd_error *err)
{
	AUTO_CLOSE int owned = fd;
	struct loading *loading = context;
	struct offer *offer = &loading->offer;
	if (offer->fds.count >= MAX(loading->module->symd->connection.greeting.max_files, 2)) {
		int r = send_offer(loading, loading->module->build_id, 0, 1, err);
		if (r < 0)
			return r;
		offer_keep(offer, offer->own_count);
	}

	const char *name = arena_string(loading->load->arena, path, strlen(path));
	if (!name)
		return fail_memory(err, "offering a side file");
	offer_add(offer, MOVE_FD(owned), wanted->role, wanted->id, name);
	return 0;
}

/* Returns 1 if it has not been looked for yet. */
static int decode_wanted(struct loading *loading, const Symd__File *file, struct wanted *ret,
			 struct symd_error *err)
{
	struct arena *arena = loading->load->arena;
	*ret = (struct wanted){
		.role = (enum file_role)file->role,
		.id = bytes_from_wire(file->id),
		.name = arena_string(arena, file->name.data, file->name.len),
		.directory = arena_string(arena, file->directory.data, file->directory.len),
	};
	uint64_t key = hash_bytes(file->id.data, file->id.len) * 31 +
		       hash_bytes(file->name.data, file->name.len) + file->role;
	uint64_t *sought = int_map_at(&loading->sought, key ? key : 1);
	if (!ret->name || !ret->directory || !sought)
		return fail_memory(err, "looking for side files");
	return (*sought)++ == 0;
}

/* Returns 1 if it has added to the offer. */
static int find_wanted(struct loading *loading, struct symd_error *err)
{
	const Symd__LoadReply *reply = loading->load->reply;
	if (loading->module->symd->options.flags & SYMD_NO_SIDE_FILES)
		return 0;

	/* With no part to say what it wants, a debug file can stand in for the module. */
	Symd__File stand_in = SYMD__FILE__INIT;
	stand_in.role = SYMD__FILE_ROLE__FILE_ROLE_DEBUG;
	stand_in.id = bytes_to_wire(loading->module->build_id);
	size_t count = reply->n_wanted + (lacks_file(loading->load) && !loading->offer.own_count);

	struct search *search = &loading->search;
	search->own_fd = loading->offer.own_count ? loading->offer.fds.fds[0] : -1;
	search->found_count = 0;
	for (size_t i = 0; i < count; i++) {
		struct wanted wanted;
		int r = decode_wanted(loading, i < reply->n_wanted ? reply->wanted[i] : &stand_in,
				      &wanted, err);
		if (r < 0 || (r > 0 && (r = search_for(search, &wanted, err)) < 0))
			return r;
	}
	return search->found_count > 0;
}

/* ---- The loop ---- */

static int take_build_id(struct client_module *module, const struct load *load,
			 struct symd_error *err)
{
	ProtobufCBinaryData id = load->reply->build_id;
	if (module->build_id.size || (!id.len && is_pending(load)))
		return 0;
	if (!id.len)
		return fail(err, ENOEXEC, "%s: %.*s", module_name(module),
			    (int)load->state->reason.len, load->state->reason.data);

	const char *copy = arena_string(&module->strings, id.data, id.len);
	if (!copy)
		return fail_memory(err, "opening a module");
	module->build_id = bytes_of(copy, id.len);
	return 0;
}

static int ask(struct loading *loading, struct symd_error *err)
{
	struct client_module *module = loading->module;
	uint32_t wait_ms = client_wait_ms(loading->load->deadline_ms);
	if (module->symd->options.progress)
		wait_ms = MIN(wait_ms, PROGRESS_INTERVAL_MS);
	int r = send_offer(loading, module->build_id, loading->load->parts, wait_ms, err);
	return r < 0 ? r : take_build_id(module, loading->load, err);
}

static bool keeps_waiting(struct loading *loading)
{
	const struct load *load = loading->load;
	struct client_module *module = loading->module;
	if (!is_pending(load) || (module->build_id.size && monotonic_ms() >= load->deadline_ms))
		return false;

	const struct symd_options *options = &module->symd->options;
	if (options->progress)
		options->progress(options->progress_context, module_name(module),
				  MIN(load->state->percent_done, 99));
	loading->progress_shown = options->progress != NULL;
	return true;
}

int module_load(struct client_module *module, struct load *load, struct symd_error *err)
{
	SCOPED(loading) loading = {.module = module, .load = load};
	loading.search = (struct search){module, -1, offer_side_file, &loading, .log = load->log};
	int r = offer_own_file(&loading, err);
	while (r >= 0 && (r = ask(&loading, err)) == 0 && (r = find_wanted(&loading, err)) >= 0)
		if (r == 0 && !keeps_waiting(&loading))
			break;
	return r;
}
