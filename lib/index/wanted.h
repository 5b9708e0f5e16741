/* A file that a part lacks. Parts list them, so what to look for is known without the ELF file. */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"

enum file_role {
	ROLE_MODULE, /* the binary itself */
	ROLE_DEBUG,  /* its separate debug file */
	ROLE_DWZ,    /* the file in which dwz put what several debug files share */
	ROLE_DWO,    /* a split unit */
	ROLE_DWP,    /* a package of split units */
	ROLE_COUNT,
};

struct wanted {
	enum file_role role;
	struct bytes id;       /* a build id or dwo id; may be empty */
	const char *name;      /* as the module records it; may be empty */
	const char *directory; /* the compilation directory of a split unit; may be empty */
};

void wanted_encode(struct buffer *out, const struct wanted *wanted);
/* False at the end, and also on damage, which sets `c->overrun`. `ret` points into the input. */
bool wanted_decode(struct cursor *c, struct wanted *ret);

/* Such as "debug file". */
const char *file_role_name(enum file_role role);

/* Appends "DEBUG_DIR/.build-id/ab/cdef.debug", where distributions put debug and dwz files. */
void build_id_path(struct buffer *out, const char *debug_dir, struct bytes build_id);
