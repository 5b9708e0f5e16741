/* A kernel's code: names from its list of symbols, and lines from vmlinux where that is found. */
#include <sys/utsname.h>

#include "elf/notes.h"
#include "libsymd/jit/jit.h"
#include "libsymd/kernel/kallsyms.h"
#include "libsymd/modules/locate.h"
#include "libsymd/modules/perf_cache.h"
#include "libsymd/modules/procfs.h"
#include "libsymd/modules/search.h"
#include "libsymd/queries/query.h"

#define RUNNING_SYMBOLS "/proc/kallsyms"
#define RUNNING_NOTES "/sys/kernel/notes"
#define CHECKED_SYMBOLS 64

struct kernel {
	struct symd_kernel public;
	struct symd *symd;
	struct arena strings;
};

struct kernel_search {
	struct kernel *kernel;
	struct symd_kernel_options options;
	struct bytes build_id;
	struct kallsyms list;
	uint64_t list_shift; /* from its addresses in vmlinux to those that will be asked about */
	struct buffer notes;
	struct utsname running;
	struct symd_result *result;
	struct symd_error problem; /* why there is no vmlinux, or else no list */
};

DEFINE_OWNED(symd_kernel, symd_kernel_close);

static void kernel_search_clear(struct kernel_search *s)
{
	kallsyms_clear(&s->list);
	buffer_clear(&s->notes);
	symd_result_free(s->result);
}

void symd_kernel_close(struct symd_kernel *public)
{
	if (!public)
		return;
	struct kernel *kernel = CONTAINER_OF(public, struct kernel, public);
	symd_module_close(public->vmlinux);
	symd_jit_free(public->symbols);
	arena_clear(&kernel->strings);
	free(kernel);
}

/* ---- The list of symbols ---- */

/* With no list named, it is the running kernel unless the options speak of another. */
static bool is_running_kernel(struct kernel_search *s)
{
	read_whole_file(RUNNING_NOTES, &s->notes, NULL);
	struct bytes id = elf_build_id_in_notes(cursor_over(buffer_bytes(&s->notes), false), 4);
	uname(&s->running);
	if (s->build_id.size && id.size
		    ? !bytes_equal(s->build_id, id)
		    : s->options.release && strcmp(s->options.release, s->running.release) != 0)
		return false;
	s->build_id = s->build_id.size ? s->build_id : id;
	s->options.release = s->running.release;
	return true;
}

/* After another boot, vmlinux has only moved; modules and BPF programs may be anywhere. */
static int take_list(struct kernel_search *s, struct symd_error *err)
{
	const char *path = s->options.kallsyms;
	if (!path && !is_running_kernel(s))
		return fail(
			err, ENODATA,
			"the kernel is not the running one, and no list of its symbols was given");
	int r = kallsyms_read(&s->list, path ? path : RUNNING_SYMBOLS, err);
	if (r < 0)
		return r;

	uint64_t listed = s->options.anchor ? kallsyms_address_of(&s->list, s->options.anchor) : 0;
	s->list_shift = listed ? s->options.anchor_addr - listed : 0;
	ARRAY_FOREACH(entry, &s->list.symbols) {
		struct symd_jit_symbol symbol = {.start = entry->address + s->list_shift,
						 .size = entry->size,
						 .name = entry->name,
						 .origin = entry->origin};
		if (entry->size && !(entry->origin && s->list_shift) &&
		    (r = symd_jit_add(s->kernel->public.symbols, &symbol, err)) < 0)
			return r;
	}
	return 0;
}

/* ---- vmlinux ---- */

/* Some of the list's global functions, evenly spread; or else the anchor. */
static size_t pick_symbols(const struct kernel_search *s, const char **names, uint64_t *addresses)
{
	size_t count = 0, candidates = 0, seen = 0;
	ARRAY_FOREACH(entry, &s->list.symbols)
		candidates += entry->type == 'T' && entry->size && !entry->origin;
	ARRAY_FOREACH(entry, &s->list.symbols)
		if (entry->type == 'T' && entry->size && !entry->origin &&
		    seen++ * CHECKED_SYMBOLS >= count * candidates) {
			names[count] = entry->name;
			addresses[count++] = entry->address + s->list_shift;
		}
	if (count || !s->options.anchor)
		return count;
	names[0] = s->options.anchor;
	addresses[0] = s->options.anchor_addr;
	return 1;
}

/* The picked symbols give the KASLR offset, and all give the same one only in the right vmlinux. */
static int find_offset(struct kernel_search *s, struct symd_module *module, struct symd_error *err)
{
	const char *names[CHECKED_SYMBOLS];
	uint64_t addresses[CHECKED_SYMBOLS];
	size_t count = pick_symbols(s, names, addresses), match_count, agreeing = 0;
	const struct symd_match *matches;
	int r = symd_find(module, names, count, s->result, &matches, &match_count, err);
	if (r < 0)
		return r;

	/* A static function may share a picked symbol's name, so each match proposes an offset. */
	for (size_t i = 0; i < match_count && agreeing < count; i++) {
		uint64_t offset = addresses[matches[i].name_index] - matches[i].elf_addr;
		s->kernel->public.kaslr_offset = offset;
		agreeing = 0;
		for (size_t j = 0; j < match_count; j++)
			agreeing +=
				addresses[matches[j].name_index] - matches[j].elf_addr == offset;
	}
	if (count && agreeing >= count)
		return 0;
	s->kernel->public.kaslr_offset = 0;
	return fail(err, ESTALE, "%s is of another kernel: its symbols lie elsewhere",
		    module_name(client_module_of(module)));
}

/* Takes `given`, and keeps it if it is the kernel's. */
static int try_module(struct kernel_search *s, struct symd_module *given, struct symd_error *err)
{
	OWNED(symd_module) module = given;
	if (s->build_id.size && !bytes_equal(s->build_id, client_module_of(module)->build_id))
		return fail(err, ESTALE, "%s is of another kernel: its build id differs",
			    module_name(client_module_of(module)));
	int r = find_offset(s, module, err);
	if (r == 0)
		s->kernel->public.vmlinux = MOVE(module);
	return r;
}

static int try_file(struct kernel_search *s, const char *path, struct symd_error *err)
{
	struct symd_module *module;
	int r = symd_module_open(s->kernel->symd, path, 0, &module, err);
	return r < 0 ? r : try_module(s, module, err);
}

static void try_directory(struct kernel_search *s, const char *root, const char *directory)
{
	static const char *const places[][2] = {
		{"boot/vmlinux-", ""},
		{"vmlinux-", ""},
		{"lib/modules/", "/vmlinux"},
		{"lib/modules/", "/build/vmlinux"},
	};
	for (size_t i = 0; i < COUNT_OF(places) && !s->kernel->public.vmlinux; i++) {
		const char *path = arena_printf(&s->kernel->strings, "%s%s/%s%s%s", root, directory,
						places[i][0], s->options.release, places[i][1]);
		if (path && access(path, F_OK) == 0)
			try_file(s, path, &s->problem);
	}
}

static void search_vmlinux(struct kernel_search *s)
{
	struct symd *symd = s->kernel->symd;
	error_set(&s->problem, ENOENT, "its vmlinux was not found");
	if (s->options.release && client_sends_side_files(symd)) {
		const char *root = symd->options.sysroot ? symd->options.sysroot : "";
		for (const char *const *dir = symd->options.debug_dirs; *dir; dir++)
			try_directory(s, "", *dir);
		try_directory(s, root, SYSTEM_DEBUG_DIR);
		try_directory(s, root, "");
	}

	struct symd_module *module;
	if (!s->kernel->public.vmlinux &&
	    symd_module_open_build_id(symd, s->build_id.data, s->build_id.size, &module, NULL) == 0)
		try_module(s, module, NULL);
}

/* Either source alone gives answers. Only a file that the caller named must be right. */
static int take_sources(struct kernel_search *s, struct symd_error *err)
{
	struct symd_kernel *public = &s->kernel->public;
	struct symd_error list_problem;
	int listed = take_list(s, &list_problem);
	if (listed == -ENOMEM || (listed < 0 && (s->options.kallsyms || !s->options.anchor)))
		return fail(err, -listed, "%s", list_problem.message);
	if (listed < 0)
		kallsyms_clear(&s->list);

	if (s->options.vmlinux)
		return try_file(s, s->options.vmlinux, err);
	search_vmlinux(s);
	if (public->vmlinux)
		return 0;
	if (listed < 0)
		return fail(err, -listed, "%s; %s", list_problem.message, s->problem.message);
	public->vmlinux_problem = arena_printf(&s->kernel->strings, "%s", s->problem.message);
	return public->vmlinux_problem ? 0 : fail_memory(err, "opening a kernel");
}

static int open_kernel(struct symd *symd, const struct symd_kernel_options *options,
		       struct symd_kernel **ret, struct symd_error *err)
{
	SCOPED(kernel_search) s = {
		.kernel = calloc(1, sizeof(*s.kernel)),
		.options = *options,
		.build_id = bytes_of(options->build_id, options->build_id_size),
		.result = symd_result_new(),
	};
	OWNED(symd_kernel) public = s.kernel ? &s.kernel->public : NULL;
	if (!s.result || !public || !(public->symbols = symd_jit_new()))
		return fail_memory(err, "opening a kernel");
	s.kernel->symd = symd;
	int r = take_sources(&s, err);
	if (r == 0)
		*ret = MOVE(public);
	return r;
}

int symd_kernel_open(struct symd *symd, const struct symd_kernel_options *given,
		     struct symd_kernel **ret, struct symd_error *err)
{
	struct symd_kernel_options options;
	int r = options_copy(&options, sizeof(options), given, err);
	if (r < 0)
		return r;
	r = open_kernel(symd, &options, ret, err);
	if (r == 0 || !options.locator || options.kallsyms || !options.build_id_size)
		return r;

	/* If perf has no copy of the list either, the first failure is the one to report. */
	SCOPED(buffer) path = {0};
	append_perf_cache_path(&path, locator_perf_cache_dir(options.locator),
			       bytes_of(options.build_id, options.build_id_size), "kallsyms");
	options.kallsyms = buffer_text(&path);
	return open_kernel(symd, &options, ret, NULL) == 0 ? 0 : r;
}

/* ---- Symbolizing ---- */

static int ask_vmlinux(const struct symd_kernel *kernel, struct batch *batch,
		       const struct symd_address *addresses, size_t count, uint32_t flags,
		       struct symd_answer *answers, struct symd_error *err)
{
	struct symd_address *moved = arena_array(&batch->result->arena, count, sizeof(*moved));
	if (!moved)
		return fail_memory(err, "symbolizing");
	for (size_t i = 0; i < count; i++)
		moved[i] = (struct symd_address){kernel->vmlinux,
						 addresses[i].address - kernel->kaslr_offset,
						 addresses[i].flags};

	const struct symd_answer *found;
	int r = batch_symbolize(batch, moved, count, flags & ~(uint32_t)SYMD_ELF_ADDRESSES, &found,
				err);
	for (size_t i = 0; r == 0 && i < count; i++) {
		answers[i] = found[i];
		answers[i].symbol_start += found[i].symbol_name ? kernel->kaslr_offset : 0;
	}
	return r;
}

int symd_kernel_symbolize(struct symd_kernel *kernel, const struct symd_address *addresses,
			  size_t count, uint32_t flags, struct symd_result *result,
			  const struct symd_answer **ret, struct symd_error *err)
{
	struct batch batch = batch_begin(CONTAINER_OF(kernel, struct kernel, public)->symd, result);
	struct symd_answer *answers = arena_array(&result->arena, count, sizeof(*answers));
	if (!answers)
		return fail_memory(err, "symbolizing");
	for (size_t i = 0; i < count; i++)
		answers[i] = (struct symd_answer){.status = SYMD_NO_SYMBOL};

	int r = kernel->vmlinux ? ask_vmlinux(kernel, &batch, addresses, count, flags, answers, err)
				: 0;
	for (size_t i = 0; r == 0 && i < count; i++)
		if (!answers[i].symbol_name && !answers[i].frame_count &&
		    !jit_answer(kernel->symbols, addresses[i].address, addresses[i].flags, result,
				&answers[i]))
			r = fail_memory(err, "symbolizing");
	*ret = answers;
	return r;
}
