#include "cli/overwrite.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

/* Which files a core or a recording leads to is known only once it has been read, and a file that
 * is indexed already is not even opened. So these are told by their kind, which no output has. */
static const struct {
	const char *kind;
	const char *magic; /* its first bytes, or */
	const char *name;  /* a pattern for its path */
} input_kinds[] = {
	{"an ELF file", .magic = "\177ELF"},
	{"a compressed core or module", .magic = "\x28\xb5\x2f\xfd"},
	{"a compressed core or module", .magic = "\3757zXZ"},
	{"a Breakpad symbol file", .magic = "MODULE "},
	{"a Breakpad symbol file", .name = "*.sym"},
	{"an APK or a zip file", .magic = "PK\3\4"},
	{"a minidump", .magic = "MDMP"},
	{"a recording", .magic = "PERFILE2"},
	{"a jitdump", .magic = "DTiJ"},
	{"a jitdump", .magic = "JiTD"},
	{"a perf map", .name = "*/perf-[0-9]*.map"},
	{"a kernel's symbol list", .name = "*/kallsyms"},
};

/* NULL if it is of none of those. */
static const char *input_kind_of(const char *path)
{
	char start[16] = "";
	AUTO_CLOSE int fd = open_regular(path);
	if (fd < 0 || read(fd, start, sizeof(start) - 1) <= 0)
		return NULL;

	AUTO_FREE char *real = realpath(path, NULL);
	for (size_t i = 0; i < COUNT_OF(input_kinds); i++) {
		const char *magic = input_kinds[i].magic, *name = input_kinds[i].name;
		if (magic ? starts_with(start, magic) : fnmatch(name, real ? real : path, 0) == 0)
			return input_kinds[i].kind;
	}
	return NULL;
}

static int refuse_inputs(const struct stat *output, const char *const *inputs, size_t count,
			 struct symd_error *err)
{
	for (size_t i = 0; i < count; i++) {
		if (!inputs[i])
			continue;
		struct stat st;
		int r = strcmp(inputs[i], "-") == 0 ? fstat(STDIN_FILENO, &st)
						    : stat(inputs[i], &st);
		if (r == 0 && st.st_dev == output->st_dev && st.st_ino == output->st_ino)
			return fail(err, EEXIST, "the output would overwrite an input: %s",
				    cli_input_name(inputs[i]));
	}
	return 0;
}

int refuse_overwrite(const struct cli *cli, const char *output, const char *const *inputs,
		     size_t count, struct symd_error *err)
{
	if (!output || strcmp(output, "-") == 0)
		output = "/dev/stdout";
	struct stat st;
	if (stat(output, &st) < 0 || !S_ISREG(st.st_mode))
		return 0;

	int r = refuse_inputs(&st, inputs, count, err);
	if (r < 0 || (r = refuse_inputs(&st, cli->binaries.items, cli->binaries.count, err)) < 0)
		return r;
	const char *kind = input_kind_of(output);
	if (kind)
		return fail(err, EEXIST, "the output would overwrite %s, which is %s", output,
			    kind);
	return 0;
}
