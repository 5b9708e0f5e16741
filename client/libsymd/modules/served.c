/* A file whose module is asked of a server. Only its build id is sent, so what the server has may
 * be other code; and what the server lacks, the local daemon can make of the file. */
#include "elf/code_hash.h"
#include "elf/notes.h"
#include "libsymd/modules/archive.h"
#include "libsymd/modules/module.h"

static uint64_t base_of(const struct elf_file *elf)
{
	Elf64_Phdr header;
	for (uint32_t i = 0; i < elf->segment_count && elf_read_segment(elf, i, &header); i++)
		if (header.p_type == PT_LOAD)
			return header.p_vaddr;
	return 0;
}

static struct code_fingerprint fingerprint_of(const struct elf_file *elf)
{
	struct code_hashes hashes = elf_hash_code(elf);
	return (struct code_fingerprint){.code = hashes.contents,
					 .layout = hashes.layout & ~CODE_HAS_BASE,
					 .rewrite = hashes.rewrite};
}

/* An older server tells no fingerprint. Breakpad's addresses are the file's only if its base is 0.
 */
void module_note_served(struct client_module *module, const Symd__LoadReply *reply)
{
	struct served_file *served = &module->served;
	struct code_fingerprint theirs;
	served->server_has_symbols = reply->n_parts > 0;
	served->server_has_other_code = false;
	if (!served->exists || reply->code.len != sizeof(theirs))
		return;
	memcpy(&theirs, reply->code.data, sizeof(theirs));
	served->server_has_other_code = code_is_breakpad(&theirs)
						? served->has_base
						: !code_matches(&served->code, &theirs);
}

/* ---- The local daemon ---- */

static int connect_locally(struct symd *symd, struct symd_error *err)
{
	struct symd_options options = symd->options;
	options.size = sizeof(options);
	options.server_url = "";
	return symd->local ? 0 : symd_open(&options, &symd->local, err);
}

/* The file at a path may have been replaced since the module was opened. */
static int open_local(struct client_module *module, struct symd_error *err)
{
	struct symd *symd = module->symd;
	OWNED(symd_module) handle = NULL;
	int r = connect_locally(symd, err);
	if (r == 0 && module->fd >= 0)
		r = symd_module_open_fd(symd->local, module->fd, module->path, 0, &handle, err);
	else if (r == 0)
		r = symd_module_open(symd->local, module->path, 0, &handle, err);
	if (r < 0)
		return r;

	struct code_fingerprint code;
	struct bytes build_id = module_key_split(client_module_of(handle)->key, &code);
	if (module->build_id.size && (!bytes_equal(build_id, module->build_id) ||
				      !code_matches(&code, &module->served.code)))
		return fail(err, ESTALE, "%s was replaced", module_name(module));
	module->served.local = MOVE(handle);
	return 0;
}

/* A host that cannot run a daemon still gets the server's answers. */
int module_open_local(struct client_module *module, struct symd_module **ret,
		      struct symd_error *err)
{
	struct served_file *served = &module->served;
	*ret = NULL;
	if (!served->exists || !client_falls_back(module->symd) || served->local_problem)
		return 0;

	struct symd_error problem;
	int r = served->local ? 0 : open_local(module, &problem);
	if (r < 0 && r != -ENOMEM)
		served->local_problem =
			arena_printf(&module->strings, "the server lacks it, and on this host: %s",
				     problem.message);
	*ret = served->local;
	return r < 0 && !served->local_problem ? fail_memory(err, "opening a module") : 0;
}

/* ---- Opening ---- */

/* Only the indexer can give such a file an id, which is a hash of it. */
static int open_without_build_id(struct client_module *module, bool is_elf, struct symd_error *err)
{
	if (!is_elf || !client_falls_back(module->symd))
		return fail(err, ENOEXEC, "%s has no build id by which to ask a server",
			    module_name(module));
	int r = open_local(module, err);
	if (r < 0)
		return fail(err, r == -ENOMEM ? ENOMEM : ENOEXEC,
			    "%s has no build id by which to ask a server, and on this host: %s",
			    module_name(module), err ? err->message : "");
	return module_set_build_id(module, client_module_of(module->served.local)->build_id, err);
}

int module_open_served(struct client_module *module, struct symd_error *err)
{
	AUTO_CLOSE int fd = module_open_file(module);
	if (fd < 0)
		return fail(err, -fd, "cannot open %s: %s", module_name(module),
			    file_or_member_problem(fd));
	if (!client_falls_back(module->symd))
		close_owned(&module->fd);

	SCOPED(buffer) notes = {0};
	struct elf_file elf;
	bool is_elf = elf_read_header(memory_of_file(&fd), 0, &elf) == 0;
	struct bytes id = is_elf ? elf_build_id_in_sections(&elf, &notes) : (struct bytes){0};
	if (is_elf && !id.size)
		id = elf_build_id_in_segments(&elf, &notes);
	if (notes.failed)
		return fail_memory(err, "opening a module");

	module->served.exists = true;
	int r = module_read_segments(module, fd, err);
	if (r < 0 || !id.size)
		return r < 0 ? r : open_without_build_id(module, is_elf, err);
	module->served.code = fingerprint_of(&elf);
	module->served.has_base = base_of(&elf);
	return module_set_build_id(module, id, err);
}
