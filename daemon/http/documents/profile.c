/* POST /v1/pprof. The symbolizer runs twice, and opens the same files in the same order: first
 * without modules, to learn which they are. */
#include "daemon/http/documents/document.h"
#include "daemon/requests/handlers/batch.h"
#include "pprof/symbolize.h"

static int want_file(void *document, const char *path, struct bytes build_id,
		     UNUSED struct symd_module **ret, struct symd_error *err)
{
	return document_want(document, (struct wanted_module){.name = path, .build_id = build_id},
			     err);
}

static int read_profile(struct document *document, struct symd_error *err)
{
	SCOPED(pprof_symbolizer) p = {.input = buffer_bytes(&document->request->input),
				      .name = "the body",
				      .open = want_file,
				      .context = document};
	int r = pprof_begin(&p, err);
	/* With no addresses, one batch is all of it. */
	if (r == 0)
		r = pprof_next_batch(&p, err);
	return MIN(r, 0);
}

static int open_file(void *context, UNUSED const char *path, UNUSED struct bytes build_id,
		     struct symd_module **ret, UNUSED struct symd_error *err)
{
	const struct wanted_module **next = context;
	*ret = (*next)++->index;
	return 0;
}

static int name_batch(struct pprof_symbolizer *p, struct answers *answers, struct answers *linked,
		      struct symd_error *err)
{
	int r = index_symbolize(p->addresses.items, p->addresses.count, SYMD_DEMANGLE, answers,
				err);
	if (r == 0)
		r = index_symbolize(p->addresses.items, p->addresses.count, 0, linked, err);
	if (r < 0)
		return r;
	/* Only an answer shows that a file offset has met a debug file without its binary. */
	for (size_t i = 0; i < p->addresses.count; i++)
		if (answers->answers.items[i].status == SYMD_NEEDS_FILE)
			p->addresses.items[i].module->status = SYMD_NEEDS_FILE;
	pprof_take_answers(p, answers->answers.items, linked->answers.items);
	return p->writer.out.size > MAX_REPLY_BYTES ? fail_reply_size(err) : 0;
}

static int write_profile(struct document *document, struct buffer *out, struct symd_error *err)
{
	const struct wanted_module *next = document->modules;
	SCOPED(answers) linked = {0};
	SCOPED(pprof_symbolizer) p = {.input = buffer_bytes(&document->request->input),
				      .name = "the body",
				      .batch_size = SYMBOLIZE_SLICE_SIZE,
				      .open = open_file,
				      .context = (void *)&next};
	int r = pprof_begin(&p, err);
	while (r == 0 && (r = pprof_next_batch(&p, err)) > 0)
		r = name_batch(&p, &document->request->workspace->answers, &linked, err);
	return r < 0 ? r : pprof_finish(&p.writer, out, err);
}

int profile_answer(struct exchange *x, struct symd_error *err)
{
	static const struct document_type type = {
		.name = "the profile",
		.reply_type = "application/octet-stream",
		.read = read_profile,
		.write = write_profile,
	};
	return document_answer(x, &type, err);
}
