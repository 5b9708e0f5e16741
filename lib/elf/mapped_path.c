#include "elf/mapped_path.h"

#include "base/text.h"

#define DELETED_SUFFIX " (deleted)"
#define VDSO32_PATH "[vdso32]"

size_t mapped_path_length(const char *path)
{
	size_t length = strlen(path), suffix = strlen(DELETED_SUFFIX);
	bool is_deleted = length > suffix && strcmp(path + length - suffix, DELETED_SUFFIX) == 0;
	return is_deleted ? length - suffix : length;
}

bool mapped_path_is_binary(const char *path, bool has_build_id)
{
	static const char *const anonymous[] = {"//anon", "/anon_hugepage", "/dev/zero",
						"/memfd:", "/SYSV"};
	if (has_build_id)
		return true;
	for (size_t i = 0; i < COUNT_OF(anonymous); i++)
		if (starts_with(path, anonymous[i]))
			return false;
	return *path == '/' || strcmp(path, VDSO_PATH) == 0 || strcmp(path, VDSO32_PATH) == 0;
}

const char *mapped_path_by_class(const char *path, uint64_t runtime_addr, bool is_64_bit_kernel)
{
	bool is_narrow = is_64_bit_kernel && runtime_addr <= UINT32_MAX;
	return is_narrow && strcmp(path, VDSO_PATH) == 0 ? VDSO32_PATH : path;
}
