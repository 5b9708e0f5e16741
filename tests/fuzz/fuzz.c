#include "fuzz.h"

#include <elf.h>
#include <sys/mman.h>

#include "base/io.h"

int file_holding(struct bytes bytes)
{
	int fd = memfd_create("input", MFD_CLOEXEC);
	if (fd < 0 || write_all(fd, bytes.data, bytes.size) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		abort();
	return fd;
}

void read_file(const char *path, struct buffer *out)
{
	AUTO_CLOSE int fd = open_regular(path);
	for (ssize_t size = 1; size > 0; out->size += (size_t)size) {
		uint8_t *to = buffer_reserve(out, 64 * KIB);
		if (!to || (size = read(fd, to, 64 * KIB)) < 0)
			abort();
	}
}

static int have_no_file(UNUSED void *context, UNUSED const struct wanted *wanted,
			UNUSED unsigned index, UNUSED struct buffer *name)
{
	return -ENOENT;
}

static void ignore_line(UNUSED void *context, UNUSED const char *line)
{
}

static void ignore_progress(UNUSED void *context, UNUSED unsigned percent_done)
{
}

const struct convert_host lone_host = {.open_file = have_no_file,
				       .log = ignore_line,
				       .progress = ignore_progress,
				       .thread_count = 1};

static struct part *convert_one(struct module_files *files, enum part_kind kind)
{
	AUTO_CLOSE int fd = file_holding((struct bytes){0});
	struct symd_error err;
	if (convert_part(files, kind, NULL, fd, &err) <= 0)
		return NULL;

	struct part *part;
	if (part_open(fd, &part, &err) < 0 || part_validate(part, &err) < 0) {
		write_all(STDERR_FILENO, err.message, strlen(err.message));
		abort();
	}
	return part;
}

void convert_and_probe(const struct convert_host *host, struct bytes elf, uint32_t kinds)
{
	AUTO_CLOSE int fd = file_holding(elf);
	OWNED(module_files) files = NULL;
	struct symd_error err;
	if (files_open(host, fd, "input", &files, &err) < 0)
		return;

	struct symd_module index = {.status = SYMD_FAILED};
	for (kinds |= PART_BIT(PART_SYMBOLS); kinds; kinds &= kinds - 1) {
		convert_cost(files, trailing_zeros(kinds));
		index.parts[trailing_zeros(kinds)] = convert_one(files, trailing_zeros(kinds));
	}
	probe_index(&index);
	for (size_t i = 0; i < PART_KIND_COUNT; i++)
		part_unref(index.parts[i]);
}

static Elf64_Shdr *find_section(uint8_t *elf, const char *name)
{
	const Elf64_Ehdr *header = (void *)elf;
	Elf64_Shdr *section = (void *)(elf + header->e_shoff);
	const char *names = (char *)elf + section[header->e_shstrndx].sh_offset;
	while (strcmp(names + section->sh_name, name) != 0)
		section++;
	return section;
}

void convert_with_section(const char *name, struct bytes contents, uint32_t kinds)
{
	SCOPED(buffer) elf = {0};
	read_file(FUZZ_MODULE, &elf);
	Elf64_Shdr *section = find_section(elf.data, name);
	section->sh_offset = elf.size;
	section->sh_size = contents.size;
	buffer_append(&elf, contents.data, contents.size);
	convert_and_probe(&lone_host, buffer_bytes(&elf), kinds);
}
