#include "elf/sym_header.h"

#include <elf.h>

#include "elf/sym_words.h"

static void take_machine(struct bytes *line, struct sym_header *header)
{
	static const struct {
		const char *name;
		uint16_t machine;
		uint8_t address_size;
	} machines[] = {
		{"x86_64", EM_X86_64, 8}, {"x86", EM_386, 4},       {"arm64", EM_AARCH64, 8},
		{"arm", EM_ARM, 4},       {"riscv64", EM_RISCV, 8},
	};
	header->address_size = 8;
	for (size_t i = 0; i < COUNT_OF(machines); i++) {
		if (sym_skip_word(line, machines[i].name)) {
			header->machine = machines[i].machine;
			header->address_size = machines[i].address_size;
			return;
		}
	}
	sym_take_word(line);
}

static int read_module(struct bytes line, struct sym_header *header, struct symd_error *err)
{
	struct bytes system = line;
	bool is_linux = sym_skip_word(&line, "Linux") || sym_skip_word(&line, "Android");
	if (!is_linux) {
		system = sym_take_word(&system);
		return fail(err, ENOEXEC,
			    "a Breakpad symbol file for %.*s, not for Linux or Android",
			    (int)MIN(system.size, 32), system.data);
	}
	take_machine(&line, header);
	if (!debug_id_parse(sym_take_word(&line), &header->debug_id))
		return fail(err, ENOEXEC,
			    "a Breakpad symbol file whose MODULE line has no debug id");
	memcpy(header->build_id, header->debug_id.bytes, DEBUG_ID_SIZE);
	header->build_id_size = DEBUG_ID_SIZE;
	return 1;
}

/* One that does not fit the debug id is not a build id. */
static void read_code_id(struct bytes hex, struct sym_header *header)
{
	uint8_t id[BUILD_ID_MAX_SIZE];
	size_t size = 0;
	for (uint64_t byte; size < MIN(hex.size / 2, sizeof(id)) &&
			    text_parse_address((const char *)hex.data + 2 * size, 2, &byte);)
		id[size++] = (uint8_t)byte;
	if (2 * size != hex.size || !debug_id_names(&header->debug_id, bytes_of(id, size)))
		return;
	memcpy(header->build_id, id, size);
	header->build_id_size = size;
}

int sym_read_header(struct bytes file, struct sym_header *ret, struct symd_error *err)
{
	*ret = (struct sym_header){0};
	struct bytes rest = bytes_of(file.data, MIN(file.size, SYM_HEADER_MAX_SIZE)), code_id = {0};
	int r = 0;
	while (r >= 0 && rest.size && !(r && code_id.size)) {
		size_t offset = (size_t)(rest.data - file.data);
		struct bytes line = sym_take_line(&rest);
		if (r == 0 && sym_skip_word(&line, "MODULE")) {
			ret->offset = offset;
			r = read_module(line, ret, err);
		} else if (sym_skip_word(&line, "INFO") && sym_skip_word(&line, "CODE_ID")) {
			code_id = sym_take_word(&line);
		}
	}
	if (r > 0)
		read_code_id(code_id, ret);
	return r;
}

int sym_read_file_header(int fd, struct sym_header *ret, struct symd_error *err)
{
	AUTO_FREE uint8_t *start = malloc(SYM_HEADER_MAX_SIZE);
	if (!start)
		return fail_memory(err, "reading a file's header");
	ssize_t size = pread(fd, start, SYM_HEADER_MAX_SIZE, 0);
	if (size < SELFMAG || memcmp(start, ELFMAG, SELFMAG) == 0)
		return 0;
	return sym_read_header(bytes_of(start, (size_t)size), ret, err);
}
