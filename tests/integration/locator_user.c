/* Checks the locator's promises: locator_user PROGRAM OTHER BUILD_ID
 * PROGRAM has that build id, in hex, and OTHER is another build. PROGRAM is replaced. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "checks.h"

static void count_problem(void *context, const struct symd_binary *binary)
{
	EXPECT(binary->problem && !binary->module);
	++*(unsigned *)context;
}

static const struct symd_binary *find(struct symd_locator *locator, struct symd_mapped_file file,
				      uint32_t flags)
{
	struct symd_error err;
	const struct symd_binary *binary;
	file.size = sizeof(file);
	MUST(symd_locator_add(locator, &file, &binary, &err));
	MUST(symd_locator_find(locator, binary, flags, &err));
	return binary;
}

static int check(struct symd_module *module, struct symd_mapped_file file)
{
	file.size = sizeof(file);
	return symd_module_check(module, &file, NULL);
}

/* The file under the sysroot is the one that is watched, from the first search on. */
static void check_watching(char *program)
{
	char moved[PATH_MAX];
	snprintf(moved, sizeof(moved), "%s.moved", program);
	const struct symd_mapped_file file = {.path = strrchr(moved, '/'), .build_id_size = 8};
	char *sysroot = strndup(program, (size_t)(strrchr(program, '/') - program));

	struct symd_error err;
	struct symd *symd;
	struct symd_locator *locator;
	unsigned problem_count = 0;
	const struct symd_options client = {.size = sizeof(client), .sysroot = sysroot};
	const struct symd_locator_options options = {
		.size = sizeof(options), .on_problem = count_problem, .context = &problem_count};
	MUST(symd_open(&client, &symd, &err));
	MUST(symd_locator_new(symd, &options, &locator, &err));

	FILE *empty = fopen(moved, "w");
	EXPECT(empty && fclose(empty) == 0);
	EXPECT(find(locator, file, 0)->build_id_size == 0 && problem_count == 1);
	EXPECT(!find(locator, file, SYMD_LOCATE_IF_CHANGED)->module && problem_count == 1);
	EXPECT(rename(program, moved) == 0);
	EXPECT(find(locator, file, SYMD_LOCATE_IF_CHANGED)->module);
	symd_locator_free(locator);
	symd_close(symd);
	free(sysroot);
}

int main(int argc, char **argv)
{
	EXPECT(argc == 4 && strlen(argv[3]) == 16);
	uint8_t id[20] = {0}; /* padded, as old releases of perf do */
	for (size_t i = 0; i < 8; i++)
		id[i] = (uint8_t)strtoul((char[]){argv[3][2 * i], argv[3][2 * i + 1], 0}, NULL, 16);
	const struct symd_mapped_file by_path = {.path = argv[1]};
	const struct symd_mapped_file by_id = {.build_id = id, .build_id_size = 8};
	const struct symd_mapped_file padded = {
		.path = argv[2], .build_id = id, .build_id_size = 20};

	struct symd_error err;
	struct symd *symd = open_client(0);
	struct symd_locator *locator;
	unsigned problem_count = 0;
	const struct symd_locator_options options = {sizeof(options), .on_problem = count_problem,
						     .context = &problem_count};
	MUST(symd_locator_new(symd, &options, &locator, &err));

	/* Another build is refused, and reported once. */
	const struct symd_binary *refused = find(locator, padded, 0);
	EXPECT(refused->problem_code == ESTALE && strstr(refused->problem, argv[3]));
	EXPECT(find(locator, padded, 0) == refused && problem_count == 1);
	EXPECT(symd_locator_binary(locator, 1) == refused && !symd_locator_binary(locator, 2));

	/* Once its file has been opened, the build id alone is enough. */
	const struct symd_binary *found = find(locator, by_path, SYMD_LOCATE_IF_CHANGED);
	EXPECT(found->module && found->number == 2 && check(found->module, padded) == 0);
	EXPECT(find(locator, by_id, 0)->module);

	struct stat st;
	EXPECT(stat(argv[1], &st) == 0);
	EXPECT(check(found->module, (struct symd_mapped_file){.inode = st.st_ino}) == 0);
	EXPECT(check(found->module, (struct symd_mapped_file){.inode = st.st_ino + 1}) == -ESTALE);
	EXPECT(check(found->module, (struct symd_mapped_file){.recorded_unix_ns = 1}) == -ESTALE);

	/* A rebuilt file is taken only on request. */
	EXPECT(rename(argv[2], argv[1]) == 0);
	EXPECT(check(find(locator, by_path, 0)->module, by_id) == 0);
	EXPECT(check(find(locator, by_path, SYMD_LOCATE_IF_CHANGED)->module, by_id) == -ESTALE);

	EXPECT(symd_locator_find(locator, found, 1U << 31, NULL) == -EINVAL);
	EXPECT(symd_locator_find(locator, &(struct symd_binary){.number = 1}, 0, NULL) == -EINVAL);
	symd_locator_free(locator);
	symd_close(symd);
	check_watching(argv[1]);
	return 0;
}
