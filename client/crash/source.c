/* The lines of source around each frame. */
#include <sys/stat.h>

#include "base/hash.h"
#include "base/io.h"
#include "crash/triage.h"

#define LINES_AROUND 2
#define MAX_FILE_SIZE (64 * MIB)
#define MAX_LINE_LENGTH 400
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct source_file {
	ARRAY(const char *) lines; /* none if it cannot be read */
	const char *path;
	uint64_t modified_ns;
	const struct symd_module *compared_with; /* the latest module */
	bool was_warned_of;
};

struct source_files {
	struct report *report;
	const struct triage_options *options;
	ARRAY(struct source_file) files;
	struct int_map numbers; /* by the hash of a file's name, 1 more than its index */
	bool found_any;
};

static void source_files_clear(struct source_files *all)
{
	ARRAY_FOREACH(file, &all->files)
		free(file->lines.items);
	free(all->files.items);
	int_map_clear(&all->numbers);
}

/* ---- Reading ---- */

/* By the first FROM=TO whose FROM is a folder of the name. NULL when memory ran out. */
static const char *map_path(struct source_files *all, const char *name)
{
	for (size_t i = 0; i < all->options->source_map_count; i++) {
		const char *map = all->options->source_maps[i];
		const char *to = strchr(map, '=') + 1;
		size_t length = (size_t)(to - 1 - map);
		length -= length && map[length - 1] == '/';
		if (strncmp(name, map, length) == 0 && name[length] == '/')
			return arena_printf(&all->report->arena, "%s%s", to, name + length);
	}
	return name;
}

static bool split_lines(struct source_file *file, char *text)
{
	text += starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	while (text && *text) {
		char *line = strsep(&text, "\n");
		size_t length = strlen(line);
		length -= length && line[length - 1] == '\r';
		line[MIN(length, MAX_LINE_LENGTH)] = '\0';
		if (!array_push(&file->lines, line))
			return false;
	}
	return true;
}

/* False when memory ran out. */
static bool read_file(struct source_files *all, struct source_file *file)
{
	AUTO_CLOSE int fd = open_regular(file->path);
	struct stat st;
	if (fd < 0 || fstat(fd, &st) < 0 || (uint64_t)st.st_size > MAX_FILE_SIZE)
		return true;
	char *text = arena_calloc(&all->report->arena, (size_t)st.st_size + 1, 1);
	if (!text)
		return false;
	if (read(fd, text, (size_t)st.st_size) != st.st_size)
		return true;
	all->found_any = true;
	file->modified_ns = timespec_ns(st.st_mtim);
	return split_lines(file, text);
}

/* NULL when memory ran out. */
static struct source_file *find_file(struct source_files *all, const char *name)
{
	uint64_t *number = int_map_at(&all->numbers, hash_bytes(name, strlen(name)) | 1);
	if (!number)
		return NULL;
	if (*number)
		return &all->files.items[*number - 1];

	struct source_file file = {.path = map_path(all, name)};
	if (!file.path || !array_push(&all->files, file))
		return NULL;
	*number = all->files.count;
	return read_file(all, array_last(&all->files)) ? array_last(&all->files) : NULL;
}

/* ---- Excerpts ---- */

/* False too if the module has no file here. */
static bool was_modified_after(struct symd_module *module, uint64_t unix_ns)
{
	const struct symd_mapped_file file = {.size = sizeof(file), .recorded_unix_ns = unix_ns};
	return symd_module_check(module, &file, NULL) == -ESTALE;
}

static bool warn_if_newer(struct report *report, struct source_file *file,
			  const struct report_frame *frame)
{
	if (file->was_warned_of || !frame->index || file->compared_with == frame->index)
		return true;
	file->compared_with = frame->index;
	if (file->modified_ns < 2 || was_modified_after(frame->index, file->modified_ns - 1) ||
	    !was_modified_after(frame->index, 1))
		return true;

	file->was_warned_of = true;
	const char *warning =
		arena_printf(&report->arena, "%s is newer than %s, so its lines may have moved",
			     file->path, frame->site.module);
	return warning && array_push(&report->warnings, warning);
}

static bool add_excerpts(struct source_files *all, struct report_frame *frame)
{
	const struct symd_answer *answer = frame->site.answer;
	struct source_excerpt *excerpts =
		arena_calloc(&all->report->arena, answer->frame_count + 1, sizeof(*excerpts));
	frame->excerpts = excerpts;
	for (size_t i = 0; excerpts && i < answer->frame_count; i++) {
		const struct symd_frame *call = &answer->frames[i];
		if (!call->file || !call->line)
			continue;
		struct source_file *file = find_file(all, call->file);
		if (!file || (file->lines.count && !warn_if_newer(all->report, file, frame)))
			return false;
		if (call->line > file->lines.count)
			continue;
		uint32_t first = call->line - MIN(call->line - 1, LINES_AROUND);
		uint32_t last = (uint32_t)MIN(call->line + LINES_AROUND, file->lines.count);
		const char **lines =
			arena_array(&all->report->arena, last - first + 1, sizeof(*lines));
		if (!lines)
			return false;
		memcpy(lines, file->lines.items + first - 1, (last - first + 1) * sizeof(*lines));
		excerpts[i] = (struct source_excerpt){first, last - first + 1, lines};
	}
	return excerpts;
}

int add_source(struct report *report, const struct triage_options *options, struct symd_error *err)
{
	SCOPED(source_files) all = {.report = report, .options = options};
	bool ok = true;
	ARRAY_FOREACH(thread, &report->threads)
		for (size_t i = 0; ok && i < thread->frame_count; i++)
			ok = add_excerpts(&all, &thread->frames[i]);
	if (ok && !all.found_any)
		ok = array_push(&report->warnings,
				"no source file was found; --source-map says where they are now");
	return ok ? 0 : fail_memory(err, "reading source files");
}
