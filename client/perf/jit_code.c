#include "perf/jit_code.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/error.h"

#define SECOND_NS 1000000000
#define MAX_GENERATIONS 32
/* An open file can be followed after it is deleted. Any further ones are followed by name. */
#define MAX_OPEN_FILES 16

DEFINE_OWNED(symd_jit, symd_jit_free);

struct jit_code *jit_code_new(uint32_t pid, struct jit_code *parent)
{
	struct jit_code *code = malloc(sizeof(*code));
	if (!code)
		return NULL;
	*code = (struct jit_code){.references = 1, .pid = pid, .parent = parent};
	if (parent)
		parent->references++;
	return code;
}

void jit_code_unref(struct jit_code *code, struct jit_files *files)
{
	while (code && --code->references == 0) {
		struct jit_code *parent = code->parent;
		files->open_count -= code->open_file_count;
		symd_jit_free(code->jitdump);
		symd_jit_free(code->perf_map);
		free(code);
		code = parent;
	}
}

static void warn(const struct jit_files *files, const struct symd_error *problem)
{
	console_warn(files->options->console, "%s", problem->message);
}

/* Follows `path` or, if that is NULL, the file of the running process. */
static int follow(struct jit_code *code, struct jit_files *files, const char *path,
		  struct symd_jit **ret, struct symd_error *err)
{
	OWNED(symd_jit) jit = symd_jit_new();
	if (!jit)
		return fail_memory(err, "following dynamic symbols");
	int r = path ? symd_jit_follow(jit, path, err)
		     : symd_jit_follow_process(jit, code->pid, err);
	if (r < 0)
		return r;

	if (files->open_count < MAX_OPEN_FILES) {
		files->open_count++;
		code->open_file_count++;
	} else {
		symd_jit_close_files(jit);
	}
	*ret = MOVE(jit);
	return 0;
}

void jit_code_follow_jitdump(struct jit_code *code, struct jit_files *files,
			     const char *recorded_path)
{
	char path[2 * PATH_MAX];
	struct symd_error problem;
	snprintf(path, sizeof(path), "%s%s", files->options->sysroot, recorded_path);
	if (!code->jitdump && follow(code, files, path, &code->jitdump, &problem) < 0 &&
	    follow(code, files, NULL, &code->jitdump, NULL) < 0)
		warn(files, &problem);
}

/* Anyone can write to /tmp. Like perf, take only our own or root's, or else ask the process.
 * Returns false if the map may be yet to come. */
static bool seek_perf_map(struct jit_code *code, struct jit_files *files)
{
	char path[PATH_MAX + 32];
	snprintf(path, sizeof(path), "%s/tmp/perf-%u.map", files->options->sysroot, code->pid);
	struct stat st;
	bool exists = stat(path, &st) == 0;
	bool is_trusted = exists && (st.st_uid == geteuid() || st.st_uid == 0 ||
				     files->options->trusts_files);

	struct symd_error problem;
	int r = follow(code, files, is_trusted ? path : NULL, &code->perf_map, &problem);
	if (r == 0)
		return true;
	if (is_trusted || r == -EMFILE || r == -ENFILE || r == -ENOMEM) {
		warn(files, &problem);
		return true;
	}
	if (exists)
		console_warn(files->options->console,
			     "%s belongs to another user (--force uses it)", path);
	return exists;
}

static void update(const struct jit_files *files, struct symd_jit *jit, uint64_t until_ns)
{
	struct symd_error problem;
	if (jit && symd_jit_update(jit, until_ns, &problem) < 0)
		warn(files, &problem);
}

/* A jitdump has all that the process's perf map has. It does not serve a child, since it goes on to
 * tell of the parent's code after the fork. */
void jit_code_update(struct jit_code *code, struct jit_files *files, uint64_t time_ns,
		     uint64_t until_ns)
{
	update(files, code->jitdump, until_ns);
	struct jit_code *at = code->jitdump ? code->parent : code;
	for (size_t i = 0; at && i < MAX_GENERATIONS; i++, at = at->parent) {
		if (!at->perf_map && time_ns >= at->next_search_ns)
			at->next_search_ns =
				seek_perf_map(at, files) ? UINT64_MAX : time_ns + SECOND_NS;
		update(files, at->perf_map, until_ns);
	}
}

void jit_code_lend_rules(const struct jit_code *code, const struct jit_files *files,
			 struct symd_space *space)
{
	struct symd_error problem;
	if (symd_jit_read_rules(code->jitdump, files->options->symd, &problem) < 0)
		warn(files, &problem);
	symd_space_set_jit(space, code->jitdump);
}

bool jit_code_has_names(const struct jit_code *code)
{
	if (code->jitdump)
		return true;
	for (size_t i = 0; code && i < MAX_GENERATIONS; i++, code = code->parent)
		if (code->perf_map)
			return true;
	return false;
}

const struct symd_jit_symbol *jit_code_find(const struct jit_code *code, uint64_t runtime_addr)
{
	const struct symd_jit_symbol *symbol =
		code->jitdump ? symd_jit_find(code->jitdump, runtime_addr) : NULL;
	const struct jit_code *at = code->jitdump ? code->parent : code;
	for (size_t i = 0; !symbol && at && i < MAX_GENERATIONS; i++, at = at->parent)
		if (at->perf_map)
			symbol = symd_jit_find(at->perf_map, runtime_addr);
	return symbol;
}
