#include "pprof/pprof.h"

#include <libdeflate.h>
#include <sys/stat.h>

#include "base/utf8.h"
#include "gzip/gzip.h"

#define READ_SIZE (256 * KIB)
#define GZIP_LEVEL 4

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_64_BIT = 1,
	WIRE_SIZED = 2,
	WIRE_32_BIT = 5
};

DEFINE_OWNED(libdeflate_compressor, libdeflate_free_compressor);

bool pprof_next_field(struct cursor *c, struct pprof_field *ret)
{
	const uint8_t *start = c->at;
	if (cursor_left(c) == 0)
		return false;

	uint64_t tag = cursor_uleb(c);
	enum wire_type type = tag & 7;
	*ret = (struct pprof_field){.number = tag >> 3};
	if (type == WIRE_VARINT)
		ret->value = cursor_uleb(c);
	else if (type == WIRE_SIZED)
		ret->body = cursor_bytes(c, cursor_uleb(c));
	else if (type == WIRE_64_BIT || type == WIRE_32_BIT)
		cursor_skip(c, type == WIRE_64_BIT ? 8 : 4);
	else
		cursor_fail(c);
	ret->whole = bytes_of(start, (size_t)(c->at - start));
	return !c->overrun;
}

static int too_large(const char *name, struct symd_error *err)
{
	return fail(err, E2BIG, "%s is past the limit of %zu MiB", name, PPROF_MAX_SIZE / MIB);
}

int pprof_read(int fd, const char *name, struct buffer *out, struct symd_error *err)
{
	struct stat st;
	if (fstat(fd, &st) == 0 && (uint64_t)st.st_size > PPROF_MAX_SIZE)
		return too_large(name, err);
	for (ssize_t got = 1; got; out->size += (size_t)got) {
		if (out->size > PPROF_MAX_SIZE)
			return too_large(name, err);
		uint8_t *to = buffer_reserve(out, READ_SIZE);
		if (!to)
			return fail_memory(err, "reading a profile");
		if ((got = TEMP_FAILURE_RETRY(read(fd, to, READ_SIZE))) < 0)
			return fail_errno(err, "cannot read %s", name);
	}
	return gzip_inflate(out, PPROF_MAX_SIZE, name, err);
}

void pprof_put_varint(struct buffer *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		buffer_append_char(out, (char)(value | 0x80));
	buffer_append_char(out, (char)value);
}

void pprof_put_number(struct buffer *out, unsigned field, uint64_t value)
{
	if (!value)
		return;
	pprof_put_varint(out, field << 3 | WIRE_VARINT);
	pprof_put_varint(out, value);
}

void pprof_put_extended(struct buffer *out, unsigned field, struct bytes old,
			struct buffer *message)
{
	pprof_put_varint(out, field << 3 | WIRE_SIZED);
	pprof_put_varint(out, old.size + message->size);
	buffer_append(out, old.data, old.size);
	buffer_append(out, message->data, message->size);
	out->failed |= message->failed;
	message->size = 0;
}

void pprof_put_message(struct buffer *out, unsigned field, struct buffer *message)
{
	pprof_put_extended(out, field, (struct bytes){0}, message);
}

void pprof_writer_clear(struct pprof_writer *writer)
{
	buffer_clear(&writer->out);
	interner_clear(&writer->texts);
	int_map_clear(&writer->strings);
	int_map_clear(&writer->functions);
}

static uint64_t put_string(struct pprof_writer *writer, const char *text)
{
	SCOPED(buffer) valid = {0};
	for (struct bytes rest = bytes_of(text, strlen(text)); rest.size;) {
		size_t length = utf8_length(rest);
		if (length)
			buffer_append(&valid, rest.data, length);
		else
			buffer_append_text(&valid, UTF8_REPLACEMENT);
		rest = bytes_of(rest.data + MAX(length, 1), rest.size - MAX(length, 1));
	}
	pprof_put_message(&writer->out, PROFILE_STRING, &valid);
	return writer->string_count++;
}

uint64_t pprof_string(struct pprof_writer *writer, const char *text)
{
	if (writer->string_count == 0)
		put_string(writer, "");
	uint32_t key = text ? intern_string(&writer->texts, text, strlen(text)) : 0;
	uint64_t *index = key ? int_map_at(&writer->strings, key) : NULL;
	writer->out.failed |= writer->texts.data.failed || (key && !index);
	if (index && !*index)
		*index = put_string(writer, text);
	return index ? *index : 0;
}

/* A source name is no system name: pprof would take it for C++, and cut out all that is in
 * brackets. */
static const char *system_name(const char *linkage_name)
{
	return linkage_name && !strchr(linkage_name, '<') && !strstr(linkage_name, "::")
		       ? linkage_name
		       : NULL;
}

static uint64_t function_id(struct pprof_writer *writer, const struct symd_frame *frame,
			    const char *linkage_name)
{
	const uint64_t name = pprof_string(writer, frame->function);
	const uint64_t file = pprof_string(writer, frame->file);
	const uint64_t linked = pprof_string(writer, system_name(linkage_name));
	const uint64_t facts[] = {name, file, linked, frame->start_line};
	uint64_t *id = int_map_at(&writer->functions, hash_bytes(facts, sizeof(facts)) | 1);
	writer->out.failed |= !id;
	if (!id || *id)
		return id ? *id : 0;

	SCOPED(buffer) function = {0};
	*id = ++writer->last_function_id;
	pprof_put_number(&function, PPROF_FUNCTION_ID, *id);
	pprof_put_number(&function, PPROF_FUNCTION_NAME, name);
	pprof_put_number(&function, PPROF_FUNCTION_SYSTEM_NAME, linked);
	pprof_put_number(&function, PPROF_FUNCTION_FILE, file);
	pprof_put_number(&function, PPROF_FUNCTION_START_LINE, frame->start_line);
	pprof_put_message(&writer->out, PROFILE_FUNCTION, &function);
	return *id;
}

void pprof_put_line(struct pprof_writer *writer, struct buffer *location,
		    const struct symd_frame *frame, const char *linkage_name)
{
	SCOPED(buffer) line = {0};
	pprof_put_number(&line, LINE_FUNCTION_ID, function_id(writer, frame, linkage_name));
	pprof_put_number(&line, LINE_LINE, frame->line);
	pprof_put_number(&line, LINE_COLUMN, frame->column);
	pprof_put_message(location, LOCATION_LINE, &line);
}

void pprof_put_symbolized(struct buffer *mapping, bool has_lines)
{
	pprof_put_number(mapping, MAPPING_HAS_FUNCTIONS, true);
	pprof_put_number(mapping, MAPPING_HAS_FILES, has_lines);
	pprof_put_number(mapping, MAPPING_HAS_LINES, has_lines);
	pprof_put_number(mapping, MAPPING_HAS_INLINES, has_lines);
}

int pprof_finish(struct pprof_writer *writer, struct buffer *out, struct symd_error *err)
{
	pprof_string(writer, NULL);
	OWNED(libdeflate_compressor) deflater = libdeflate_alloc_compressor(GZIP_LEVEL);
	size_t room = deflater ? libdeflate_gzip_compress_bound(deflater, writer->out.size) : 0;
	uint8_t *to = buffer_reserve(out, room);
	if (!deflater || !to || writer->out.failed)
		return fail_memory(err, "writing a profile");
	out->size +=
		libdeflate_gzip_compress(deflater, writer->out.data, writer->out.size, to, room);
	return 0;
}
