/* Finds the uploaded dwz, .dwo and .dwp files that a part lacks. */
#pragma once

#include "base/cursor.h"
#include "daemon/uploads/copies.h"

/* So many .dwo files may be open for one conversion. A package has no limit. */
#define MAX_DWO_FILES 2048

bool wants_side_files(struct cursor wants);

/* `wants` is as part_wanted() gives it. It blocks. */
int side_files_find(struct upload_view *view, struct cursor wants, upload_array *out);
