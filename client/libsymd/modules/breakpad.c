/* Modules that have only Breakpad's symbols, and those that go by a debug id. */
#include "base/text.h"
#include "elf/notes.h"
#include "elf/sym_header.h"
#include "index/alias.h"
#include "libsymd/modules/locate.h"
#include "libsymd/modules/search.h"

/* ---- Addresses that count from the base ---- */

static bool has_only_breakpad(const Symd__LoadReply *reply)
{
	const Symd__PartInfo *symbols = reply->n_parts ? reply->parts[0] : NULL;
	return symbols && symbols->n_inputs == 1 &&
	       strcmp(symbols->inputs[0], part_input_name(INPUT_BREAKPAD_SYMBOLS)) == 0;
}

/* By its bare id, a program at a fixed address could come to mean its ELF file at any time. */
int module_note_breakpad(struct client_module *module, const Symd__LoadReply *reply,
			 struct symd_error *err)
{
	if (module->counts_from_base || module->served.has_base || !has_only_breakpad(reply))
		return 0;
	SCOPED(buffer) key = {0};
	module_key_append(&key, module->build_id, &(struct code_fingerprint){CODE_OF_BREAKPAD});
	const char *copy = key.failed ? NULL : arena_string(&module->strings, key.data, key.size);
	if (!copy)
		return fail_memory(err, "opening a module");
	module->key = bytes_of(copy, key.size);
	module->counts_from_base = true;
	module_rebase_segments(module);
	return 0;
}

/* ---- Stores ---- */

bool is_breakpad_file_of(int fd, struct bytes build_id)
{
	struct sym_header header;
	return sym_read_file_header(fd, &header, NULL) > 0 &&
	       debug_id_names(&header.debug_id, build_id);
}

/* Adds the files in `dir` whose paths from there match `pattern`. */
static void find_files(const char *dir, struct buffer *pattern, glob_t *found)
{
	SCOPED(buffer) whole = {0};
	for (; *dir; dir++)
		buffer_printf(&whole, "%s%c", strchr("*?[\\", *dir) ? "\\" : "", *dir);
	buffer_append_text(&whole, buffer_text(pattern));
	glob(buffer_text(&whole), found->gl_pathv ? GLOB_APPEND : 0, NULL, found);
}

/* A store goes by a library's soname, which need not be the name of its file. */
void find_in_breakpad_stores(const struct symd *symd, const struct debug_id *id, glob_t *found)
{
	SCOPED(buffer) pattern = {0};
	buffer_append_text(&pattern, "/*/");
	debug_id_append(&pattern, id);
	buffer_append_text(&pattern, "/*.sym");
	for (const char *const *dir = symd->options.debug_dirs; *dir; dir++)
		find_files(*dir, &pattern, found);
}

/* ---- Debug ids ---- */

/* An older symbol file has only the first 16 bytes, and gives way to a whole build id. */
static void consider(const struct debug_id *id, struct bytes build_id, struct buffer *best)
{
	if (!debug_id_names(id, build_id) || build_id.size <= best->size)
		return;
	best->size = 0;
	buffer_append(best, build_id.data, build_id.size);
}

static void consider_file(const struct debug_id *id, const char *path, struct buffer *best)
{
	AUTO_CLOSE int fd = open_regular(path);
	SCOPED(buffer) notes = {0};
	struct sym_header header;
	struct elf_file elf;
	if (fd >= 0 && elf_read_header(memory_of_file(&fd), 0, &elf) == 0)
		consider(id, elf_build_id_in_sections(&elf, &notes), best);
	else if (fd >= 0 && sym_read_file_header(fd, &header, NULL) > 0)
		consider(id, sym_build_id(&header), best);
}

static void consider_stores(const struct symd *symd, const struct debug_id *id, struct buffer *best)
{
	SCOPED(buffer) pattern = {0};
	append_store_path(&pattern, "", ROLE_MODULE, debug_id_prefix(id));
	buffer_append_char(&pattern, '*');
	CLEANUP(globfree) glob_t found = {0};
	for (const char *const *dir = symd->options.debug_dirs; *dir; dir++)
		find_files(*dir, &pattern, &found);
	find_in_breakpad_stores(symd, id, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		consider_file(id, found.gl_pathv[i], best);
}

int symd_module_open_debug_id(struct symd *symd, const char *debug_id, struct symd_module **ret,
			      struct symd_error *err)
{
	struct debug_id id;
	if (!debug_id_parse(bytes_of(debug_id, strlen(debug_id)), &id))
		return fail(err, EINVAL, "'%.64s' is not a debug id", debug_id);

	SCOPED(arena) arena = {0};
	SCOPED(buffer) best = {0};
	const Symd__ResolveReply *reply;
	int r = client_resolve(symd, ALIAS_DEBUG_ID, bytes_of(debug_id, strlen(debug_id)), &arena,
			       &reply, err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < reply->n_build_ids; i++)
		consider(&id, bytes_from_wire(reply->build_ids[i]), &best);
	if (client_sends_side_files(symd))
		consider_stores(symd, &id, &best);
	if (best.failed)
		return fail_memory(err, "opening a module");
	struct bytes build_id = best.size ? buffer_bytes(&best) : bytes_of(&id, sizeof(id));
	return symd_module_open_build_id(symd, build_id.data, build_id.size, ret, err);
}
