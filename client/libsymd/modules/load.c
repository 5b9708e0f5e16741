/* Has the daemon build a module's parts: sends a `load` request with the module's file, looks for
 * the side files that the reply wants, and repeats until the parts are built. */
#include "libsymd/modules/archive.h"
#include "libsymd/modules/search.h"

/* The files of one `load`. The module's own comes first, in every one: the daemon may have let go
 * of it since the last. */
struct request_files {
	struct fd_list fds;
	Symd__File files[MAX_FILES];
	Symd__File *pointers[MAX_FILES];
	size_t own_count; /* 1 if the module's file is among them */
};

struct loader {
	struct client_module *module;
	struct load *load;
	struct request_files sent;
	struct side_search search;
	struct int_map sought; /* hashes of the wanted files that have been looked for */
	bool progress_shown;
};

static void loader_clear(struct loader *loader)
{
	const struct symd_options *options = &loader->module->symd->options;
	if (loader->progress_shown)
		options->progress(options->progress_context, module_name(loader->module), 100);
	fd_list_clear(&loader->sent.fds);
	side_search_clear(&loader->search);
	int_map_clear(&loader->sought);
}

size_t list_part_kinds(uint32_t parts, Symd__PartKind kinds[PART_KIND_COUNT])
{
	size_t count = 0;
	for (; parts; parts &= parts - 1)
		kinds[count++] = (Symd__PartKind)trailing_zeros(parts);
	return count;
}

/* Takes `fd`. The name and id must outlast the request. */
static void add_file(struct request_files *sent, int fd, enum file_role role, struct bytes id,
		     const char *name)
{
	size_t i = sent->fds.count++;
	sent->fds.fds[i] = fd;
	sent->files[i] = (Symd__File)SYMD__FILE__INIT;
	sent->files[i].role = (Symd__FileRole)role;
	sent->files[i].id = bytes_to_wire(id);
	sent->files[i].name = text_to_wire(name);
	sent->pointers[i] = &sent->files[i];
}

static void keep_first_files(struct request_files *sent, size_t count)
{
	while (sent->fds.count > count)
		close(sent->fds.fds[--sent->fds.count]);
}

/* An empty `build_id` asks for that of the module's file. */
static int send_load(struct loader *loader, struct bytes build_id, uint32_t parts,
		     uint32_t timeout_ms, struct symd_error *err)
{
	Symd__PartKind kinds[PART_KIND_COUNT];
	Symd__LoadRequest request = SYMD__LOAD_REQUEST__INIT;
	request.build_id = bytes_to_wire(build_id);
	request.uses_key = true;
	if (build_id.size && !bytes_equal(loader->module->key, build_id))
		request.module_key = bytes_to_wire(loader->module->key);
	request.files = loader->sent.pointers;
	request.n_files = loader->sent.fds.count;
	request.parts = kinds;
	request.n_parts = list_part_kinds(parts, kinds);

	struct load *load = loader->load;
	struct client_call call = CALL(LOAD, .load = &request, .timeout_ms = timeout_ms);
	call.request.staged = load->staged;
	call.offered = &loader->sent.fds;
	int r = connection_call(&loader->module->symd->connection, &call, 1, load->arena, err);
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

/* ---- The module's own file ---- */

/* The file at the module's path has changed, perhaps only in its permissions or links. */
static int check_same_module(struct loader *loader, struct symd_error *err)
{
	const struct load *load = loader->load;
	int r;
	do
		r = send_load(loader, (struct bytes){0}, 0, LONGEST_WAIT_MS, err);
	while (r == 0 && is_pending(load) && !load->reply->build_id.len);
	if (r < 0 && r != -ENOEXEC)
		return r;

	struct client_module *module = loader->module;
	struct code_fingerprint before, now = {0};
	module_key_split(module->key, &before);
	if (r == 0)
		module_key_split(bytes_from_wire(load->reply->module_key), &now);
	module->has_file = r == 0 && code_matches(&before, &now) &&
			   bytes_equal(bytes_from_wire(load->reply->build_id), module->build_id);
	loader->sent.own_count = module->has_file;
	keep_first_files(&loader->sent, loader->sent.own_count);
	return 0;
}

/* Once the module is open, the daemon may well do without a file that has gone. */
static int add_own_file(struct loader *loader, struct symd_error *err)
{
	struct client_module *module = loader->module;
	struct file_identity identity;
	AUTO_CLOSE int fd = module->has_file ? module_open_file(module) : -ENOENT;
	int r = fd < 0 ? fd : file_identify(fd, &identity);
	if (r < 0 && module->build_id.size)
		return 0;
	if (r < 0)
		return fail(err, -r, "cannot open %s: %s", module_name(module),
			    file_or_member_problem(r));

	if (!module->build_id.size && (r = module_read_segments(module, fd, err)) < 0)
		return r;

	add_file(&loader->sent, MOVE_FD(fd), ROLE_MODULE, (struct bytes){0}, module->path);
	loader->sent.own_count = 1;
	bool changed = module->build_id.size && !file_identity_equal(&identity, &module->identity);
	r = changed ? check_same_module(loader, err) : 0;
	if (r == 0)
		module->identity = identity;
	return r;
}

/* ---- Side files ---- */

/* Full batches ask for no parts, so that those are built once, when the last has come. */
static int add_side_file(void *context, int fd, const struct wanted *wanted, const char *path,
			 struct symd_error *err)
{
	AUTO_CLOSE int owned = fd;
	struct loader *loader = context;
	struct request_files *sent = &loader->sent;
	if (sent->fds.count >= MAX(loader->module->symd->connection.greeting.max_files, 2)) {
		int r = send_load(loader, loader->module->build_id, 0, 1, err);
		if (r < 0)
			return r;
		keep_first_files(sent, sent->own_count);
	}
	add_file(sent, MOVE_FD(owned), wanted->role, wanted->id, path);
	return 0;
}

/* Returns 1 if it has not been looked for yet. */
static int decode_wanted(struct loader *loader, const Symd__File *file, struct wanted *ret,
			 struct symd_error *err)
{
	struct arena *arena = loader->load->arena;
	*ret = (struct wanted){
		.role = (enum file_role)file->role,
		.id = bytes_from_wire(file->id),
		.name = arena_string(arena, file->name.data, file->name.len),
		.directory = arena_string(arena, file->directory.data, file->directory.len),
	};
	uint64_t key = hash_bytes(file->id.data, file->id.len) * 31 +
		       hash_bytes(file->name.data, file->name.len) + file->role;
	uint64_t *sought = int_map_at(&loader->sought, key ? key : 1);
	if (!ret->name || !ret->directory || !sought)
		return fail_memory(err, "looking for side files");
	return (*sought)++ == 0;
}

/* Returns 1 if it has found a file to send. */
static int find_wanted(struct loader *loader, struct symd_error *err)
{
	const Symd__LoadReply *reply = loader->load->reply;
	if (!client_sends_side_files(loader->module->symd))
		return 0;

	/* With no part to say what it wants, a debug file can stand in for the module. */
	Symd__File stand_in = SYMD__FILE__INIT;
	stand_in.role = SYMD__FILE_ROLE__FILE_ROLE_DEBUG;
	stand_in.id = bytes_to_wire(loader->module->build_id);
	enum symd_status status = (enum symd_status)loader->load->state->status;
	bool lacks_file = status == SYMD_UNKNOWN_MODULE || status == SYMD_NEEDS_FILE;
	size_t count = reply->n_wanted + (lacks_file && !loader->sent.own_count);

	struct side_search *search = &loader->search;
	search->own_fd = loader->sent.own_count ? loader->sent.fds.fds[0] : -1;
	search->found_count = 0;
	for (size_t i = 0; i < count; i++) {
		struct wanted wanted;
		int r = decode_wanted(loader, i < reply->n_wanted ? reply->wanted[i] : &stand_in,
				      &wanted, err);
		if (r > 0)
			r = side_search_run(search, &wanted, err);
		if (r < 0)
			return r;
	}

	/* Even an index that lacks nothing may have come of a poorer copy of the debug file. */
	struct client_module *module = loader->module;
	int r = 0;
	if (!module->debug_file_was_sought && reply->n_parts) {
		module->debug_file_was_sought = true;
		r = side_search_recheck(search, err);
	}
	return r < 0 ? r : search->found_count > 0;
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
	return module_set_build_id(module, bytes_from_wire(id), err);
}

/* An older daemon and a server give none. */
static int take_key(struct client_module *module, const struct load *load, struct symd_error *err)
{
	struct bytes key = bytes_from_wire(load->reply->module_key);
	if (!load->reply->build_id.len || bytes_equal(key, module->key))
		return 0;
	const char *copy = key.size ? arena_string(&module->strings, key.data, key.size) : NULL;
	module->key = copy ? bytes_of(copy, key.size) : module->build_id;
	return copy || !key.size ? 0 : fail_memory(err, "opening a module");
}

static int ask(struct loader *loader, struct symd_error *err)
{
	struct client_module *module = loader->module;
	uint32_t wait_ms = client_step_ms(module->symd, loader->load->deadline_ms);
	int r = send_load(loader, module->build_id, loader->load->parts, wait_ms, err);
	if (r == 0)
		r = take_build_id(module, loader->load, err);
	return r < 0 ? r : take_key(module, loader->load, err);
}

static bool keeps_waiting(struct loader *loader)
{
	const struct load *load = loader->load;
	struct client_module *module = loader->module;
	if (!is_pending(load) || (module->build_id.size && monotonic_ms() >= load->deadline_ms))
		return false;

	const struct symd_options *options = &module->symd->options;
	if (options->progress)
		options->progress(options->progress_context, module_name(module),
				  MIN(load->state->percent_done, 99));
	loader->progress_shown = options->progress != NULL;
	return true;
}

int module_load(struct client_module *module, struct load *load, struct symd_error *err)
{
	SCOPED(loader) loader = {
		.module = module,
		.load = load,
		.search = {.module = module,
			   .own_fd = -1,
			   .found = add_side_file,
			   .context = &loader,
			   .log = load->log},
	};
	int r = add_own_file(&loader, err);
	while (r >= 0) {
		r = ask(&loader, err);
		if (r == 0)
			r = find_wanted(&loader, err);
		if (r == 0 && !keeps_waiting(&loader))
			break;
	}
	if (r < 0)
		return r;
	module_note_served(module, load->reply);
	return module_note_breakpad(module, load->reply, err);
}
