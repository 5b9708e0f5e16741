#include "publish/publish.h"

struct publishing {
	const struct publish_options *options;
	struct file_set *set;
	struct symd_publication upload;
	struct buffer location; /* of that */
	size_t failure_count;
	bool used_dwz; /* by some module that was published */
	bool used_split_dwarf;
};

static void publishing_clear(struct publishing *p)
{
	buffer_clear(&p->location);
}

static void note_failure(struct publishing *p, const struct symd_error *err)
{
	console_warn(p->options->console, "%s%s", err->message,
		     err->code == ENODATA
			     ? "; name a file that has what it lacks, or give --incomplete"
		     : err->code == EUCLEAN ? "; name an intact file, or give --incomplete"
					    : "");
	p->failure_count++;
}

/* The daemon knows only that it found no DWARF, and would ask for a file that may have been named.
 */
static void explain_lack(const given_array *files, struct symd_error *err)
{
	const struct given_file *binary = files->items[0], *debug = NULL;
	if (binary->kind == GIVEN_DEBUG) {
		fail(err, ENODATA,
		     "cannot publish %s: it is a debug file, and no binary that was named %s",
		     binary->path, binary->build_id.size ? "has its build id" : "links to it");
		return;
	}
	ARRAY_FOREACH(file, files) {
		if ((*file)->has_dwarf)
			return;
		if ((*file)->kind == GIVEN_DEBUG)
			debug = *file;
	}
	if (debug)
		fail(err, ENODATA, "cannot publish %s: %s has no DWARF", binary->path, debug->path);
	else if (binary->has_symtab && !*binary->debug_link)
		fail(err, ENODATA, "cannot publish %s: it has no DWARF, and links to no debug file",
		     binary->path);
}

/* Each file is offered before any is published, in case it holds more than the first. */
static int open_modules(struct publishing *p, const given_array *files,
			struct symd_module **modules, struct symd_error *err)
{
	int r = 0;
	for (size_t i = 0; r == 0 && i < files->count; i++)
		if (i == 0 || files->items[i]->build_id.size)
			r = p->options->open(p->options->context, files->items[i]->path,
					     &modules[i], err);
	return r;
}

static int note_inputs(struct publishing *p, struct symd_module *module, struct symd_error *err)
{
	const struct symd_module_info *info;
	int r = symd_module_describe(module, SYMD_PART_LINES, p->options->result, &info, err);
	if (r < 0)
		return r;
	for (const struct symd_part_info *const *part = info->parts; *part; part++) {
		for (const char *const *input = (*part)->inputs; *input; input++) {
			p->used_dwz |= strcmp(*input, "dwz") == 0;
			p->used_split_dwarf |= strcmp(*input, "split-dwarf") == 0;
		}
	}
	return 0;
}

static bool repeats_earlier(struct symd_module *const *modules, size_t index)
{
	struct bytes own, other;
	own.data = symd_module_build_id(modules[index], &own.size);
	for (size_t i = 0; i < index; i++) {
		if (!modules[i])
			continue;
		other.data = symd_module_build_id(modules[i], &other.size);
		if (bytes_equal(own, other))
			return true;
	}
	return false;
}

/* The server has the files by now. It must be able to make whole parts of them. */
static int check_upload(struct publishing *p, struct symd_module *module, const char *path,
			const struct symd_publication **ret, struct symd_error *err)
{
	const struct symd_module_info *info;
	int r = symd_module_describe(module, SYMD_PART_LINES | SYMD_PART_UNWIND, p->options->result,
				     &info, err);
	if (r < 0)
		return r;
	if (info->status != SYMD_OK)
		return fail(err, EIO, "cannot publish %s: %s", path, info->reason);

	bool must_be_whole = !(p->options->flags & SYMD_PUBLISH_INCOMPLETE);
	if (must_be_whole && *info->wanted)
		return fail(err, ENODATA, "cannot publish %s: the server lacks its %.*s", path,
			    (int)strcspn(info->wanted, "\n"), info->wanted);
	p->upload = (struct symd_publication){.location = buffer_text(&p->location)};
	for (const struct symd_part_info *const *part = info->parts; *part; part++) {
		if (must_be_whole && *(*part)->notes)
			return fail(err, EUCLEAN,
				    "cannot publish %s: its %s came of a damaged file: %.*s", path,
				    (*part)->name, (int)strcspn((*part)->notes, "\n"),
				    (*part)->notes);
		p->upload.size += (*part)->size;
	}
	*ret = &p->upload;
	return 0;
}

/* `repeats` if a module with its build id has just had its turn. */
static int publish_binary(struct publishing *p, struct symd_module *module, const char *path,
			  bool repeats, struct symd_error *err)
{
	const struct publish_options *options = p->options;
	uint32_t flags = options->flags & ~(uint32_t)(repeats ? SYMD_PUBLISH_REPLACE : 0);
	const struct symd_publication *publication = NULL;
	int r = 0;
	if (options->uploads && !options->withdraws)
		r = check_upload(p, module, path, &publication, err);
	else if (!options->withdraws)
		r = symd_module_publish(module, flags, options->result, &publication, err);
	else if (!repeats)
		r = symd_module_withdraw(module, flags, options->result, &publication, err);
	if (r == 0 && !repeats)
		options->print(options->context, module, path, publication);
	return r;
}

/* Every binary is published, since one build id does not show that they have the same code. */
static int publish_module(struct publishing *p, const given_array *files, struct symd_error *err)
{
	AUTO_FREE struct symd_module **modules = calloc(files->count, sizeof(void *));
	if (!modules)
		return fail_memory(err, "publishing");
	p->set->subject = files->items[0];
	int r = open_modules(p, files, modules, err);
	for (size_t i = 0; r == 0 && i < files->count; i++)
		if (i == 0 || files->items[i]->kind == GIVEN_BINARY)
			r = publish_binary(p, modules[i], files->items[i]->path,
					   repeats_earlier(modules, i), err);
	if (r == 0 && !p->options->withdraws)
		r = note_inputs(p, modules[0], err);
	if (r == -ENODATA)
		explain_lack(files, err);
	for (size_t i = 0; i < files->count; i++)
		symd_module_close(modules[i]);
	return r;
}

static int publish_with_relatives(struct publishing *p, struct given_file *file,
				  struct symd_error *err)
{
	AUTO_FREE given_array files = {0};
	if (!file_set_relatives(p->set, file, &files))
		return fail_memory(err, "publishing");
	ARRAY_FOREACH(relative, &files)
		(*relative)->is_done = true;
	if (publish_module(p, &files, err) < 0)
		note_failure(p, err);
	return console_flush(p->options->console, err);
}

/* Files that hold more come first. A debug file leads only if no binary has claimed it. */
static int publish_modules(struct publishing *p, struct symd_error *err)
{
	int r = 0;
	for (enum given_kind kind = GIVEN_BINARY; kind <= GIVEN_DEBUG; kind++)
		for (int has_dwarf = 1; has_dwarf >= 0; has_dwarf--)
			ARRAY_FOREACH(file, &p->set->files)
				if (r == 0 && (*file)->kind == kind &&
				    (*file)->has_dwarf == has_dwarf && !(*file)->is_done)
					r = publish_with_relatives(p, *file, err);
	return r;
}

static const char *const side_kinds[] = {
	[GIVEN_DWZ] = "a dwz file",
	[GIVEN_DWO] = "a .dwo file",
	[GIVEN_DWP] = "a .dwp file",
	[GIVEN_OBJECT] = "an object with no build id",
};

/* Which of several side files were read is not known of a module that was indexed earlier. So they
 * are reported only if no module has any of their kind. A folder may hold strays beside its
 * modules. */
static void report_unused(struct publishing *p)
{
	bool has_module = false;
	ARRAY_FOREACH(file, &p->set->files)
		has_module |= (*file)->kind <= GIVEN_DEBUG;

	ARRAY_FOREACH(item, &p->set->files) {
		const struct given_file *file = *item;
		bool used = file->kind == GIVEN_DWZ ? p->used_dwz : p->used_split_dwarf;
		if (file->kind <= GIVEN_DEBUG || used ||
		    (has_module && (file->in_folder || p->options->withdraws)))
			continue;
		console_warn(p->options->console, "%s is %s, and of no binary that was named",
			     file->path, side_kinds[file->kind]);
		p->failure_count++;
	}
}

/* A server stores side files under ids of their own, and other modules may use them. */
static void report_kept(struct publishing *p)
{
	ARRAY_FOREACH(file, &p->set->files) {
		if ((*file)->kind <= GIVEN_DEBUG || (*file)->kind == GIVEN_OBJECT)
			continue;
		console_warn(p->options->console,
			     "%s is %s, which the server keeps; withdraw the id that "
			     "GET /v1/modules lists for it",
			     (*file)->path, side_kinds[(*file)->kind]);
		p->failure_count++;
	}
}

static bool is_to_upload(const struct given_file *file)
{
	return !file->is_done && file->kind != GIVEN_OBJECT;
}

/* A file that is refused is noted. Any other failure would befall the rest too. */
static int upload_files(struct publishing *p, struct symd_error *err)
{
	size_t left = 0;
	ARRAY_FOREACH(file, &p->set->files)
		left += is_to_upload(*file);
	ARRAY_FOREACH(file, &p->set->files) {
		if (!is_to_upload(*file))
			continue;
		const struct symd_publication *publication;
		int r = symd_upload(p->options->symd, (*file)->path, --left ? SYMD_UPLOAD_MORE : 0,
				    p->options->result, &publication, err);
		if (r < 0 && r != -ENOEXEC && r != -EEXIST)
			return r;
		(*file)->is_done = r < 0;
		if (r < 0)
			note_failure(p, err);
		else if (!p->location.size)
			buffer_append_text(&p->location, publication->location);
	}
	return 0;
}

int publish_all(const struct publish_options *options, char *const *names, size_t count,
		struct symd_error *err)
{
	SCOPED(publishing) p = {.options = options, .set = options->files};
	for (size_t i = 0; i < count; i++)
		if (file_set_add(p.set, names[i], err) < 0)
			note_failure(&p, err);

	int r = options->uploads && !options->withdraws ? upload_files(&p, err) : 0;
	if (r == 0)
		r = publish_modules(&p, err);
	if (r == 0 && options->uploads && options->withdraws)
		report_kept(&p);
	else if (r == 0 && !options->uploads && !p.failure_count)
		report_unused(&p);
	if (r < 0 || !p.failure_count)
		return r;
	return fail(err, EIO, "%zu not %s", p.failure_count,
		    options->withdraws ? "withdrawn" : "published: keep the debug files");
}
