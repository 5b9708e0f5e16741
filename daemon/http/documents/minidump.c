/* POST /v1/minidump. */
#include "crash/minidump.h"

#include "daemon/http/documents/document.h"
#include "snapshot/minidump.h"

static int open_dump(const struct document *document, struct snapshot **ret, struct symd_error *err)
{
	int r = minidump_read_bytes(buffer_bytes(&document->request->input), ret, err);
	/* To HTTP, ENOTSUP is a wrong method. */
	if (r == -ENOTSUP)
		err->code = ENOEXEC;
	return r == -ENOTSUP ? -ENOEXEC : r;
}

static int read_dump(struct document *document, struct symd_error *err)
{
	OWNED(snapshot) snapshot = NULL;
	int r = open_dump(document, &snapshot, err);
	for (size_t i = 0; r == 0 && i < snapshot->modules.count; i++) {
		const struct snapshot_module *module = &snapshot->modules.items[i];
		struct wanted_module wanted = {
			.name = module->path, .build_id = buffer_bytes(&module->identity.build_id)};
		if (!module->is_unused)
			r = document_want(document, wanted, err);
	}
	return r;
}

static int write_report(struct document *document, struct buffer *out, struct symd_error *err)
{
	OWNED(snapshot) snapshot = NULL;
	int r = open_dump(document, &snapshot, err);
	if (r < 0)
		return r;
	const struct symd_module **indexes = arena_array(&snapshot->arena, snapshot->modules.count,
							 sizeof(struct symd_module *));
	if (!indexes)
		return fail_reply_memory(err);

	const struct wanted_module *wanted = document->modules;
	for (size_t i = 0; i < snapshot->modules.count; i++)
		indexes[i] = snapshot->modules.items[i].is_unused ? NULL : wanted++->index;
	return minidump_report(snapshot, indexes, MAX_REPLY_BYTES, out, err);
}

int minidump_answer(struct exchange *x, struct symd_error *err)
{
	static const struct document_type type = {
		.name = "the minidump",
		.form_field = "upload_file_minidump",
		.more_parts = minidump_report_parts,
		.read = read_dump,
		.write = write_report,
	};
	return document_answer(x, &type, err);
}
