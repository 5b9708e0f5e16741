/* A file that is being uploaded. It goes into a draft, and is stored only once it is whole and
 * symd-index has accepted it. These functions block. */
#pragma once

#include "daemon/uploads/catalog.h"

struct intake {
	struct globals *globals;
	struct draft draft;
	struct hasher *hasher; /* NULL before the first piece */
	uint64_t size;
	struct file_report report;
};

#define INTAKE_FOR(owner) ((struct intake){.globals = (owner), .draft = DRAFT_NONE})

/* Fails with ENOSPC rather than fill the disk. */
int intake_append(struct intake *intake, struct bytes piece, struct symd_error *err);
/* Sets the report. Fails with ENOEXEC if the file is of no use. */
int intake_inspect(struct intake *intake, struct symd_error *err);
int intake_store(struct intake *intake, const char *tenant, struct symd_error *err);
/* Deletes the draft. */
void intake_clear(struct intake *intake);
