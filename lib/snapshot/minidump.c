/* What a minidump says of the system and the process. */
#include "snapshot/minidump.h"

#include <inttypes.h>

#define MISC_HAS_PID 1
#define PROC_STATUS_PID "\nTgid:"

struct named_code {
	uint32_t code;
	const char *name;
};

static const struct named_code known_systems[] = {{0x8201, "Linux"}, {0x8203, "Android"}, {0}};

static const struct named_code other_systems[] = {
	{0, "Windows"},
	{1, "Windows"},
	{2, "Windows"},
	{3, "Windows CE"},
	{0x8101, "macOS"},
	{0x8102, "iOS"},
	{0x8202, "Solaris"},
	{0x8204, "PS3"},
	{0x8205, "NaCl"},
	{0x8206, "Fuchsia"},
	{0},
};

static const struct named_code other_processors[] = {
	{1, "MIPS"},
	{3, "PowerPC"},
	{0x8001, "SPARC"},
	{0x8002, "PowerPC 64"},
	{0x8004, "MIPS 64"},
	{0x8005, "RISC-V 32"},
	{0},
};

static const char *name_of(const struct named_code *table, uint32_t code, const char *otherwise)
{
	while (table->name && table->code != code)
		table++;
	return table->name ? table->name : otherwise;
}

static int fail_without_threads(const struct minidump *dump)
{
	if (dump->failure)
		return dump->failure;
	if (dump->whole_size <= dump->file_size)
		return fail(dump->err, ENOEXEC, "the minidump holds no thread");
	return fail(dump->err, ENOEXEC,
		    "the minidump is cut short before its threads' registers: it has %" PRIu64
		    " of at least %" PRIu64 " bytes",
		    dump->file_size, dump->whole_size);
}

/* Breakpad describes the system after the threads, so a dump that is cut short may not. */
static int infer_system(struct minidump *dump)
{
	uint16_t machine = minidump_machine_of_threads(dump);
	if (machine == EM_NONE)
		return fail_without_threads(dump);
	int r = snapshot_set_machine(dump->snapshot, machine, dump->err);
	return r < 0 ? r
		     : snapshot_warn(dump->snapshot, dump->err,
				     "the minidump does not say which system it is of");
}

static int read_system(struct minidump *dump)
{
	struct snapshot *snapshot = dump->snapshot;
	struct cursor c = minidump_stream(dump, STREAM_SYSTEM);
	uint16_t processor = cursor_u16(&c);
	cursor_skip(&c, 4);
	uint8_t cpu_count = cursor_u8(&c);
	cursor_skip(&c, 1);
	uint32_t version[3];
	for (size_t i = 0; i < COUNT_OF(version); i++)
		version[i] = cursor_u32(&c);
	uint32_t system = cursor_u32(&c);
	uint32_t details_offset = cursor_u32(&c);
	if (c.overrun)
		return infer_system(dump);

	if (!(snapshot->system = name_of(known_systems, system, NULL)))
		return fail(dump->err, ENOTSUP,
			    "it is a minidump of %s; only those of Linux and Android are read",
			    name_of(other_systems, system, "an unknown system"));
	uint16_t machine = minidump_machine(processor);
	if (machine == EM_NONE)
		return fail(dump->err, ENOTSUP, "cannot unwind a minidump of %s",
			    name_of(other_processors, processor, "an unknown processor"));

	const char *details = minidump_string(dump, details_offset);
	snapshot->cpu_count = cpu_count;
	snapshot->system_version =
		arena_printf(&snapshot->arena, "%u.%u.%u%s%s", version[0], version[1], version[2],
			     details ? " " : "", details ? details : "");
	minidump_check_memory(dump, snapshot->system_version);
	return snapshot_set_machine(snapshot, machine, dump->err);
}

static uint32_t read_pid(struct minidump *dump)
{
	struct cursor c = minidump_stream(dump, STREAM_MISC);
	cursor_skip(&c, 4);
	if (cursor_u32(&c) & MISC_HAS_PID)
		return cursor_u32(&c);

	c = minidump_stream(dump, STREAM_PROC_STATUS);
	const char *status = arena_string(&dump->arena, c.at, cursor_left(&c));
	minidump_check_memory(dump, status);
	const char *line = status ? strstr(status, PROC_STATUS_PID) : NULL;
	return line ? (uint32_t)strtoul(line + strlen(PROC_STATUS_PID), NULL, 10) : 0;
}

/* NULL if the dump has none, as Crashpad's do not. */
static const char *read_command(struct minidump *dump)
{
	struct cursor c = minidump_stream(dump, STREAM_PROC_CMDLINE);
	size_t length = cursor_left(&c);
	while (length && (c.at[length - 1] == '\0' || c.at[length - 1] == '\n'))
		length--;
	char *command = arena_string(&dump->snapshot->arena, c.at, length);
	minidump_check_memory(dump, command);
	for (size_t i = 0; command && i < length; i++)
		if (!command[i])
			command[i] = ' ';
	return length ? command : NULL;
}

int minidump_read(struct snapshot *snapshot, uint64_t file_size, struct symd_error *err)
{
	SCOPED(minidump) dump = {.snapshot = snapshot, .file_size = file_size, .err = err};
	int r = minidump_open(&dump);
	if (r < 0 || (r = read_system(&dump)) < 0)
		return r;

	snapshot->is_minidump = true;
	snapshot->pid = read_pid(&dump);
	snapshot->command = read_command(&dump);
	minidump_read_threads(&dump);
	minidump_read_modules(&dump);
	if (dump.failure || snapshot->threads.count == 0)
		return fail_without_threads(&dump);

	snapshot->truncated = dump.whole_size > file_size;
	if (!snapshot->truncated)
		return 0;
	return snapshot_warn(snapshot, err,
			     "the minidump is truncated or damaged: it has %" PRIu64
			     " of at least %" PRIu64 " bytes",
			     file_size, dump.whole_size);
}

int minidump_read_bytes(struct bytes dump, struct snapshot **ret, struct symd_error *err)
{
	size_t magic_size = strlen(MINIDUMP_MAGIC);
	if (dump.size < magic_size || memcmp(dump.data, MINIDUMP_MAGIC, magic_size) != 0)
		return fail(err, ENOEXEC, "not a minidump");
	OWNED(snapshot) snapshot = snapshot_new();
	if (!snapshot)
		return fail_memory(err, "reading a minidump");
	snapshot->dump_bytes = dump;
	int r = minidump_read(snapshot, dump.size, err);
	if (r < 0)
		return r;
	snapshot_order_threads(snapshot);
	*ret = MOVE(snapshot);
	return 0;
}
