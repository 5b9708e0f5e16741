#include "elf/sym_header.h"

#include <elf.h>

#include "base/line_reader.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\ufeff"

static bool is_blank(uint8_t c)
{
	return c == ' ' || c == '\t';
}

static void skip_bytes(struct bytes *text, size_t count)
{
	*text = bytes_of(text->data + count, text->size - count);
}

static void skip_blanks(struct bytes *text)
{
	while (text->size && is_blank(*text->data))
		skip_bytes(text, 1);
}

/* CRLF gives an empty line, which says nothing. */
struct bytes sym_take_line(struct bytes *text)
{
	struct bytes line = bytes_of(text->data, line_length(*text));
	skip_bytes(text, MIN(line.size + 1, text->size));
	if (line.size >= strlen(BYTE_ORDER_MARK) &&
	    memcmp(line.data, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		skip_bytes(&line, strlen(BYTE_ORDER_MARK));
	skip_blanks(&line);
	while (line.size && is_blank(line.data[line.size - 1]))
		line.size--;
	return line;
}

struct bytes sym_take_word(struct bytes *text)
{
	struct bytes word = bytes_of(text->data, 0);
	while (word.size < text->size && !is_blank(word.data[word.size]))
		word.size++;
	skip_bytes(text, word.size);
	skip_blanks(text);
	return word;
}

bool sym_take_hex(struct bytes *text, uint64_t *ret)
{
	struct bytes word = sym_take_word(text);
	return text_parse_address((const char *)word.data, word.size, ret);
}

bool sym_skip_word(struct bytes *text, const char *word)
{
	size_t length = strlen(word);
	if (text->size < length || memcmp(text->data, word, length) != 0 ||
	    (text->size > length && !is_blank(text->data[length])))
		return false;
	skip_bytes(text, length);
	skip_blanks(text);
	return true;
}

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
