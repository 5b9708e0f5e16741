/* usage: starve THREADS FILE [SIDE_FILE...]
 *
 * Converts a file and looks things up in its parts, once for each allocation that this takes, with
 * that allocation failing. Each run must report the lack of memory or give the same parts and
 * answers as a run with enough: a part that silently lacked something would stay in the cache. */

#include <stdio.h>

#include "base/io.h"
#include "fuzz.h"
#include "starving.h"

struct outcome {
	uint64_t checksums[PART_KIND_COUNT];
	uint64_t answers;
};

/* Every side file is a candidate for everything, and the converter picks. */
static int open_side_file(void *context, UNUSED const struct wanted *wanted, unsigned index,
			  UNUSED struct buffer *name)
{
	char **paths = context;
	for (; *paths && index; index--)
		paths++;
	return *paths ? open_regular(*paths) : -ENOENT;
}

static int make_part(const struct convert_host *host, struct module_files *files,
		     enum part_kind kind, struct symd_module *index, struct symd_error *err)
{
	AUTO_CLOSE int fd = file_holding((struct bytes){0});
	enum part_kind parent = part_kind_parent(kind);
	int r = parent == kind ? convert_part(files, kind, NULL, fd, err)
			       : convert_demangled(host, index->parts[parent], kind, fd, err);
	if (r >= 0)
		r = part_open(fd, &index->parts[kind], err);
	return r < 0 ? r : part_validate(index->parts[kind], err);
}

static int run(const struct convert_host *host, int fd, struct outcome *outcome,
	       struct symd_error *err)
{
	OWNED(module_files) files = NULL;
	struct symd_module index = {0};
	int r = files_open(host, fd, "", &files, err);
	for (enum part_kind kind = 0; r >= 0 && kind < PART_KIND_COUNT; kind++)
		if ((r = make_part(host, files, kind, &index, err)) >= 0)
			outcome->checksums[kind] = index.parts[kind]->header->checksum;
	if (r >= 0 && !(outcome->answers = probe_index(&index)))
		r = fail_memory(err, "looking up");

	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		part_unref(index.parts[kind]);
	return r;
}

static const char *judge(int r, const struct symd_error *err, const struct outcome *outcome,
			 const struct outcome *expected)
{
	if (r < 0 && r != -ENOMEM && r != -EAGAIN)
		return err->message;
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (outcome->checksums[kind] &&
		    outcome->checksums[kind] != expected->checksums[kind])
			return part_kind_name(kind);
	return r < 0 || outcome->answers == expected->answers ? NULL : "answers";
}

int main(int argc, char **argv)
{
	assert(argc >= 3);
	struct convert_host host = lone_host;
	host.thread_count = (unsigned)strtoul(argv[1], NULL, 10);
	host.open_file = open_side_file;
	host.context = argv + 3;
	AUTO_CLOSE int fd = open_regular(argv[2]);

	struct outcome expected = {0};
	struct symd_error err;
	if (run(&host, fd, &expected, &err) < 0)
		return puts(err.message), 1;

	long count = -allocations_left, wrong = 0;
	for (long failing = 1; failing <= count; failing++) {
		allocations_left = failing;
		struct outcome outcome = {0};
		const char *fault =
			judge(run(&host, fd, &outcome, &err), &err, &outcome, &expected);
		if (fault)
			wrong += printf("without allocation %ld, wrong: %s\n", failing, fault) > 0;
	}
	printf("%ld allocations\n", count);
	return wrong > 0;
}
