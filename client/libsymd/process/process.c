#include "libsymd/process/process.h"

#include <sys/stat.h>

/* What follows `key` in the thread's status, which goes into `text`; or "". */
static const char *read_status(uint32_t tid, const char *key, struct buffer *text)
{
	proc_read(tid, "status", text, NULL);
	const char *at = strstr(buffer_text(text), key);
	return at ? at + strlen(key) : "";
}

/* The letter that ps shows, or 0 if the thread is gone. */
static char read_state(uint32_t tid)
{
	SCOPED(buffer) text = {0};
	return *read_status(tid, "\nState:\t", &text);
}

bool proc_has_ended(uint32_t tid)
{
	char state = read_state(tid);
	return !state || state == 'Z' || state == 'X';
}

bool proc_is_blocked(uint32_t tid)
{
	char state = read_state(tid);
	return state != 'R' && state != 't';
}

uint32_t proc_owner(uint32_t tid)
{
	SCOPED(buffer) text = {0};
	uint32_t pid = (uint32_t)strtoul(read_status(tid, "\nTgid:\t", &text), NULL, 10);
	return pid ? pid : tid;
}

int proc_failure(uint32_t pid, int r, struct symd_error *err)
{
	AUTO_CLOSE int folder = proc_open(pid, "");
	if (folder >= 0 && proc_has_ended(pid) && r == -ESRCH)
		return fail(err, ESRCH, "process %u has ended", pid);
	if (r == -ENOENT || r == -ESRCH)
		return fail(err, ESRCH, "there is no process %u", pid);
	if (r == -EPERM || r == -EACCES)
		return fail(
			err, EPERM,
			"not allowed to trace process %u: it is another user's or the kernel's, is "
			"traced already, or kernel.yama.ptrace_scope forbids it",
			pid);
	return fail(err, -r, "cannot read process %u: %s", pid, strerrordesc_np(-r));
}

static int read_regions(uint32_t pid, struct snapshot *snapshot, struct symd_error *err)
{
	SCOPED(buffer) maps = {0};
	int r = proc_read(pid, "maps", &maps, NULL);
	if (r < 0)
		return proc_failure(pid, r, err);
	if (maps.size == 0)
		return fail(err, ESRCH,
			    "process %u has no memory: it has ended, or is the kernel's", pid);

	char *text = arena_string(&snapshot->arena, maps.data, maps.size);
	if (!text || !regions_parse(text, &snapshot->regions))
		return fail_memory(err, "reading a process's mappings");
	return 0;
}

static bool has_own_mounts(uint32_t pid)
{
	AUTO_CLOSE int fd = proc_open(pid, "ns/mnt");
	struct stat theirs;
	struct stat ours;
	return fd >= 0 && fstat(fd, &theirs) == 0 && stat("/proc/self/ns/mnt", &ours) == 0 &&
	       theirs.st_ino != ours.st_ino;
}

int process_read(struct snapshot_origin *process, struct snapshot *snapshot, struct symd_error *err)
{
	int r = read_regions(process->live_pid, snapshot, err);
	if (r < 0)
		return r;

	/* Reading memory takes more rights than reading mappings, and a space can do without. */
	process->memory_fd = proc_open(process->live_pid, "mem");
	process->has_own_mounts = has_own_mounts(process->live_pid);
	snapshot->has_elf_headers = process->memory_fd >= 0;

	AUTO_CLOSE int fd = proc_open(process->live_pid, "exe");
	struct elf_file program;
	r = fd < 0 ? fd : elf_read_header(memory_of_file(&fd), 0, &program);
	if (r < 0)
		return proc_failure(process->live_pid, r, err);
	return snapshot_set_machine(snapshot, program.header.e_machine, err);
}

int symd_space_of_process(struct symd *symd, uint32_t pid, struct symd_space **ret,
			  struct symd_error *err)
{
	OWNED(snapshot) snapshot = snapshot_new();
	if (!snapshot)
		return fail_memory(err, "reading a process's mappings");

	SCOPED(snapshot_origin) process = {.live_pid = pid, .memory_fd = -1};
	int r = process_read(&process, snapshot, err);
	if (r == 0)
		r = snapshot_list_modules(snapshot, memory_of_file(&process.memory_fd), err);
	return r < 0 ? r : export_space(symd, snapshot, &process, ret, err);
}
