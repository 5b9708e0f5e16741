/* usage: mmap_records FIRST SECOND
 * Gives symd_space_map_mmap2() records as the kernel writes them. FIRST and SECOND are different
 * programs, and FIRST is written over. */
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <ucontext.h>
#include <unistd.h>

#include "checks.h"

#define START 0x7f0000000000

struct record {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t start, size, file_offset;
	union {
		struct {
			uint64_t device, inode, generation;
		};
		struct {
			uint8_t build_id_size, reserved[3], build_id[20];
		};
	};
	uint32_t protection, flags;
	char path[512];
};

struct fixture {
	struct symd *symd;
	struct symd_locator *locator;
	struct symd_space *space;
};

static struct record record_of(const char *path)
{
	struct stat st = {0};
	stat(path, &st);
	struct record record = {.header = {PERF_RECORD_MMAP2, .size = sizeof(record)},
				.pid = (uint32_t)getpid(),
				.start = START,
				.size = 0x1000,
				.inode = st.st_ino,
				.protection = PROT_READ | PROT_EXEC};
	snprintf(record.path, sizeof(record.path), "%s", path);
	return record;
}

static struct symd_mapping map(const struct fixture *f, struct record record)
{
	struct symd_error err;
	MUST(symd_space_map_mmap2(f->space, f->locator, &record, sizeof(record), &err));
	const struct symd_mapping *mapping = symd_space_find(f->space, record.start);
	EXPECT(mapping && mapping->end == record.start + record.size);
	return *mapping;
}

static void check_memory(const struct fixture *f)
{
	struct symd_mapping mapping = map(f, record_of("//anon"));
	EXPECT(!mapping.module && !mapping.problem && !mapping.flags);

	struct record record = record_of("/proc/self/exe");
	record.protection = PROT_READ;
	mapping = map(f, record);
	EXPECT(!mapping.module && mapping.flags == SYMD_NOT_EXECUTABLE);

	record = record_of("[vdso]");
	struct symd_result *result = symd_result_new();
	const struct symd_match *matches;
	size_t count;
	struct symd_error err;
	EXPECT((mapping = map(f, record)).module);
	MUST(symd_find(mapping.module, (const char *[]){"__vdso_getcpu"}, 1, result, &matches,
		       &count, &err));
	EXPECT(count == 1);

	record.start = 0xf7f00000;
	mapping = map(f, record);
	EXPECT(!mapping.module && mapping.problem);
	EXPECT(symd_mapping_bias(&mapping, result, &(uint64_t){0}, NULL) == -ENODATA);
	symd_result_free(result);
}

static void write_over(const char *path, const char *source)
{
	int to = open(path, O_WRONLY | O_TRUNC), from = open(source, O_RDONLY);
	EXPECT(sendfile(to, from, NULL, 1 << 24) > 0);
	EXPECT(futimens(to, (struct timespec[]){{.tv_sec = 1}, {.tv_sec = 1}}) == 0);
	close(to);
	close(from);
}

static void check_files(const struct fixture *f, const char *first, const char *second)
{
	struct symd_module *module = map(f, record_of(first)).module;
	EXPECT(module && map(f, record_of(first)).module == module);

	struct record record = record_of(first);
	record.inode++;
	EXPECT(strstr(map(f, record).problem, "replaced"));
	EXPECT(strstr(map(f, record_of("/no/such/file")).problem, "/no/such/file"));

	size_t size;
	const uint8_t *build_id = symd_module_build_id(module, &size);
	record = record_of("/no/such/file (deleted)");
	record.header.misc = PERF_RECORD_MISC_MMAP_BUILD_ID;
	record.build_id_size = (uint8_t)size;
	memcpy(record.build_id, build_id, size);
	struct symd_mapping mapping = map(f, record);
	EXPECT(mapping.module && strcmp(mapping.path, "/no/such/file") == 0);

	write_over(first, second);
	const uint8_t *rewritten = symd_module_build_id(map(f, record_of(first)).module, &size);
	EXPECT(memcmp(rewritten, record.build_id, size) != 0);
}

static void check_refusals(const struct fixture *f)
{
	struct record record = record_of("//anon");
	for (size_t size = 0; size <= offsetof(struct record, path) + strlen(record.path); size++)
		EXPECT(symd_space_map_mmap2(f->space, f->locator, &record, size, NULL) < 0);
	record.header.type = PERF_RECORD_SAMPLE;
	EXPECT(symd_space_map_mmap2(f->space, f->locator, &record, sizeof(record), NULL) ==
	       -EINVAL);
}

static void check_own_machine(void)
{
	ucontext_t context;
	struct symd_registers registers;
	EXPECT(getcontext(&context) == 0);
	EXPECT(symd_registers_from_mcontext(0, &context.uc_mcontext, sizeof(context.uc_mcontext),
					    &registers) == 0);
	EXPECT(symd_stack_pointer(0, &registers) == (uint64_t)context.uc_mcontext.gregs[REG_RSP]);
	EXPECT(strcmp(symd_register_name(0, 7), "rsp") == 0);

	const uint64_t gregset[27] = {[16] = 0x1234};
	EXPECT(symd_registers_from_gregset(0, gregset, sizeof(gregset), &registers) == 0);
	EXPECT(registers.pc == 0x1234);
}

int main(int argc, char **argv)
{
	EXPECT(argc == 3);
	struct symd_error err;
	struct fixture f = {.symd = open_client(0)};
	MUST(symd_locator_new(f.symd, NULL, &f.locator, &err));
	MUST(symd_space_new(f.symd, 0, &f.space, &err));
	check_memory(&f);
	check_files(&f, argv[1], argv[2]);
	check_refusals(&f);
	check_own_machine();
	symd_space_free(f.space);
	symd_locator_free(f.locator);
	symd_close(f.symd);
	return 0;
}
