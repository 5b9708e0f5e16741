#include "index/wanted.h"

void wanted_encode(struct buffer *out, const struct wanted *wanted)
{
	uint32_t head[] = {wanted->role, (uint32_t)wanted->id.size};
	buffer_append(out, head, sizeof(head));
	buffer_append(out, wanted->id.data, wanted->id.size);
	buffer_append_string(out, wanted->name, strlen(wanted->name));
	buffer_append_string(out, wanted->directory, strlen(wanted->directory));
}

bool wanted_decode(struct cursor *c, struct wanted *ret)
{
	if (cursor_left(c) == 0)
		return false;

	ret->role = cursor_u32(c);
	ret->id = cursor_bytes(c, cursor_u32(c));
	ret->name = cursor_string(c);
	ret->directory = cursor_string(c);
	if (ret->role >= ROLE_COUNT)
		cursor_fail(c);
	return !c->overrun;
}

const char *file_role_name(enum file_role role)
{
	static const char *const names[ROLE_COUNT] = {
		[ROLE_MODULE] = "binary", [ROLE_DEBUG] = "debug file", [ROLE_DWZ] = "dwz file",
		[ROLE_DWO] = "dwo file",  [ROLE_DWP] = "dwp file",
	};
	return names[role];
}

void build_id_path(struct buffer *out, const char *debug_dir, struct bytes build_id)
{
	buffer_printf(out, "%s/.build-id/", debug_dir);
	for (size_t i = 0; i < build_id.size; i++)
		buffer_printf(out, "%02x%s", build_id.data[i], i == 0 ? "/" : "");
	buffer_append_text(out, ".debug");
}
