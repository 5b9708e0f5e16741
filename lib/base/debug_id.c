#include "base/debug_id.h"

#include "base/text.h"

/* Which byte of the build id each pair of digits spells. */
static const uint8_t guid_order[DEBUG_ID_SIZE] = {3, 2, 1,  0,  5,  4,  7,  6,
						  8, 9, 10, 11, 12, 13, 14, 15};

struct debug_id debug_id_of(struct bytes build_id)
{
	struct debug_id id = {0};
	if (build_id.size)
		memcpy(id.bytes, build_id.data, MIN(build_id.size, DEBUG_ID_SIZE));
	return id;
}

bool debug_id_names(const struct debug_id *id, struct bytes build_id)
{
	struct debug_id own = debug_id_of(build_id);
	return build_id.size && memcmp(&own, id, sizeof(own)) == 0;
}

static bool has_shape(struct bytes text, const char *shape)
{
	if (text.size != strlen(shape))
		return false;
	for (size_t i = 0; i < text.size; i++)
		if (shape[i] == 'x'
			    ? !strchr("0123456789abcdefABCDEF", text.data[i]) || !text.data[i]
			    : text.data[i] != (uint8_t)shape[i])
			return false;
	return true;
}

/* The 0 is the "age", which only Windows counts. */
bool debug_id_parse(struct bytes text, struct debug_id *ret)
{
	if (!has_shape(text, "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx0") &&
	    !has_shape(text, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx") &&
	    !has_shape(text, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx-0"))
		return false;

	const char *at = (const char *)text.data;
	for (size_t i = 0; i < DEBUG_ID_SIZE; i++, at += 2) {
		uint64_t byte;
		at += *at == '-';
		text_parse_address(at, 2, &byte);
		ret->bytes[guid_order[i]] = (uint8_t)byte;
	}
	return true;
}

void debug_id_append(struct buffer *out, const struct debug_id *id)
{
	for (size_t i = 0; i < DEBUG_ID_SIZE; i++)
		buffer_printf(out, "%02X", id->bytes[guid_order[i]]);
	buffer_append_char(out, '0');
}

struct bytes debug_id_prefix(const struct debug_id *id)
{
	size_t size = DEBUG_ID_SIZE;
	while (size > 1 && !id->bytes[size - 1])
		size--;
	return bytes_of(id->bytes, size);
}
