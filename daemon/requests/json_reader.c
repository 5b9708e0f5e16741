#include "daemon/requests/json_reader.h"

#include "base/debug_id.h"
#include "base/text.h"
#include "daemon/requests/resolving.h"

#include "daemon/modules/module.h"

/* A parsed JSON value takes some 100 bytes, however short its text. */
#define MAX_VALUES (4 * MAX_BATCH)

int parse_json(struct bytes text, json_t **ret, struct symd_error *err)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	size_t mark_size = strlen(byte_order_mark), value_count = 0;
	if (text.size >= mark_size && memcmp(text.data, byte_order_mark, mark_size) == 0)
		text = bytes_of(text.data + mark_size, text.size - mark_size);
	if (text.size == 0)
		text = bytes_of("{}", 2);
	for (size_t i = 0; i < text.size; i++)
		value_count += text.data[i] == ',' || text.data[i] == '[' || text.data[i] == '{';
	if (value_count > MAX_VALUES)
		return fail(err, E2BIG, "the body has more than %d values", MAX_VALUES);

	json_error_t problem;
	*ret = json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, &problem);
	if (*ret)
		return 0;
	if (json_error_code(&problem) == json_error_out_of_memory)
		return fail_memory(err, "reading a request");
	return fail(err, EINVAL, "the body is not JSON: %s, at line %d, column %d", problem.text,
		    problem.line, problem.column);
}

void reader_fail(struct json_reader *reader, const char *format, ...)
{
	if (reader->result < 0)
		return;
	SCOPED(buffer) message = {0};
	va_list args;
	va_start(args, format);
	buffer_vprintf(&message, format, args);
	va_end(args);
	reader->result = fail(reader->err, EINVAL, "%s", buffer_text(&message));
}

void *reader_alloc(struct json_reader *reader, size_t count, size_t item_size)
{
	void *memory = reader->result < 0 ? NULL : arena_calloc(reader->arena, count, item_size);
	if (!memory && reader->result == 0)
		reader->result = fail_memory(reader->err, "reading a request");
	return memory;
}

void *reader_message(struct json_reader *reader, const ProtobufCMessageDescriptor *type)
{
	void *message = reader_alloc(reader, 1, type->sizeof_message);
	if (message)
		protobuf_c_message_init(type, message);
	return message;
}

static bool is_among(const char *word, const char *words)
{
	for (size_t length; *words; words += length + (words[length] == ' ')) {
		length = strcspn(words, " ");
		if (strncmp(word, words, length) == 0 && !word[length])
			return true;
	}
	return false;
}

void read_object(struct json_reader *reader, json_t *value, const char *name, const char *members)
{
	if (!json_is_object(value))
		reader_fail(reader, "%s must be an object", name);
	const char *key;
	json_t *member;
	json_object_foreach(value, key, member) {
		if (!is_among(key, members))
			reader_fail(reader, "%s has the unknown member \"%.64s\"; it takes: %s",
				    name, key, members);
	}
}

size_t read_array(struct json_reader *reader, json_t *value, const char *name)
{
	if (!json_is_array(value))
		reader_fail(reader, "\"%s\" must be an array", name);
	if (reader->result == 0 && json_array_size(value) > MAX_BATCH)
		reader->result =
			fail_too_many(reader->err, json_array_size(value), name, MAX_BATCH);
	return reader->result < 0 ? 0 : json_array_size(value);
}

bool read_switch(struct json_reader *reader, json_t *object, const char *name, bool otherwise)
{
	json_t *value = json_object_get(object, name);
	if (value && !json_is_boolean(value))
		reader_fail(reader, "\"%s\" must be true or false", name);
	return value ? json_is_true(value) : otherwise;
}

uint32_t read_number(struct json_reader *reader, json_t *object, const char *name)
{
	json_t *value = json_object_get(object, name);
	json_int_t number = json_integer_value(value);
	if (value && (!json_is_integer(value) || number < 0 || number > UINT32_MAX))
		reader_fail(reader, "\"%s\" must be a whole number below 2^32", name);
	return (uint32_t)number;
}

uint64_t read_address(struct json_reader *reader, json_t *value, const char *name)
{
	if (json_is_integer(value) && json_integer_value(value) >= 0)
		return (uint64_t)json_integer_value(value);
	const char *text = json_string_value(value);
	if (!text) {
		reader_fail(reader, "%s must be a string of hex digits, such as \"0x124a\"", name);
		return 0;
	}

	struct bytes digits = text_trim(text);
	uint64_t address = 0;
	if (!text_parse_address((const char *)digits.data, digits.size, &address))
		reader_fail(reader, "%s must be 64 bits or fewer in hex, not \"%.64s\"", name,
			    text);
	return address;
}

struct bytes read_text(struct json_reader *reader, json_t *value, const char *name)
{
	if (!json_is_string(value))
		reader_fail(reader, "%s must be a string", name);
	size_t length = json_string_length(value);
	char *copy = reader_alloc(reader, length + 1, 1);
	return copy ? bytes_of(memcpy(copy, json_string_value(value), length), length)
		    : bytes_of("", 0);
}

/* Of either alphabet of RFC 4648, or -1. */
static int base64_value(char c)
{
	if (c >= 'A' && c <= 'Z')
		return c - 'A';
	if (c >= 'a' && c <= 'z')
		return c - 'a' + 26;
	if (c >= '0' && c <= '9')
		return c - '0' + 52;
	if (c == '+' || c == '-')
		return 62;
	return c == '/' || c == '_' ? 63 : -1;
}

/* Decodes in place, and skips line breaks. glibc's b64_pton() takes 1.5 times as long on 6 MiB, and
 * refuses the URL alphabet and text without padding. Nettle's decoder takes half as long, but knows
 * one alphabet at a time. */
struct bytes read_base64(struct json_reader *reader, json_t *value, const char *name)
{
	uint8_t *bytes = (uint8_t *)read_text(reader, value, name).data;
	const char *at = (const char *)bytes;
	size_t size = 0;
	unsigned bits = 0, bit_count = 0;
	for (int digit; (digit = base64_value(*at)) >= 0 || *at == '\n' || *at == '\r'; at++) {
		if (digit < 0)
			continue;
		bits = bits << 6 | (unsigned)digit;
		bit_count += 6;
		if (bit_count >= 8) {
			bit_count -= 8;
			bytes[size++] = (uint8_t)(bits >> bit_count);
		}
	}
	if (at[strspn(at, "=\r\n")] || bit_count == 6)
		reader_fail(reader, "%s must be in base64", name);
	return bytes_of(bytes, size);
}

int parse_build_id(const char *hex, struct arena *arena, struct bytes *ret, struct symd_error *err)
{
	SCOPED(buffer) id = {0};
	if (!text_parse_hex(hex + (strncasecmp(hex, "0x", 2) == 0 ? 2 : 0), &id))
		return fail(err, EINVAL,
			    "a build id is an even number of hex digits, not \"%.64s\"", hex);
	const char *copy = id.failed ? NULL : arena_string(arena, id.data, id.size);
	if (!copy)
		return fail_memory(err, "reading a request");
	*ret = bytes_of(copy, id.size);
	return check_build_id(*ret, err);
}

struct bytes read_id(struct json_reader *reader, const char *text)
{
	struct bytes id = {0};
	if (!is_debug_id(text))
		reader->result = parse_build_id(text, reader->arena, &id, reader->err);
	else if (!reader->globals)
		reader->result = fail(reader->err, EWOULDBLOCK, "a debug id must be resolved");
	else if (++reader->debug_id_count > MAX_DEBUG_IDS)
		reader->result =
			fail(reader->err, E2BIG, "a request may name %d debug ids", MAX_DEBUG_IDS);
	else if (!(id = resolve_debug_id(reader->globals, reader->user, text, reader->arena)).data)
		reader->result = fail_memory(reader->err, "reading a request");
	return id;
}

static uint32_t add_module(struct json_reader *reader, const char *hex, struct bytes build_id)
{
	if (!reader->build_ids) {
		size_t room = reader->build_id.size ? 1 : MAX_MODULES;
		reader->build_ids = reader_alloc(reader, room, sizeof(*reader->build_ids));
		reader->module_numbers = json_object();
	}
	if (reader->result == 0 && reader->module_count == MAX_MODULES)
		reader->result =
			fail(reader->err, E2BIG, "a request may name %d modules", MAX_MODULES);
	if (reader->result == 0 &&
	    json_object_set_new(reader->module_numbers, hex,
				json_integer((json_int_t)reader->module_count)) < 0)
		reader->result = fail_memory(reader->err, "reading a request");
	if (reader->result < 0)
		return 0;
	reader->build_ids[reader->module_count] = bytes_to_wire(build_id);
	return (uint32_t)reader->module_count++;
}

uint32_t read_module(struct json_reader *reader, json_t *value)
{
	const char *hex = json_string_value(value);
	json_t *known = json_object_get(reader->module_numbers, hex ? hex : "");
	if (!hex && (value || !reader->build_id.size))
		reader_fail(reader, "\"build_id\" must be a string of hex digits");
	if (known || reader->result < 0)
		return (uint32_t)json_integer_value(known);

	struct bytes build_id = hex ? read_id(reader, hex) : reader->build_id;
	if (reader->result < 0)
		return 0;
	if (!reader->build_id.size)
		return add_module(reader, hex, build_id);
	if (!bytes_equal(build_id, reader->build_id))
		reader_fail(reader, "the request must name the path's build id, and no other");
	return reader->module_count ? 0 : add_module(reader, hex ? hex : "", build_id);
}

ProtobufCBinaryData read_own_module(struct json_reader *reader)
{
	if (!reader->build_id.size)
		reader_fail(reader, "in JSON, this request goes to /v1/modules/BUILD_ID/");
	return bytes_to_wire(reader->build_id);
}
