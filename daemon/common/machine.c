#include "daemon/common/machine.h"

#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/text.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define UNIFIED_HIERARCHY "0::"

/* The first line of the file that starts with `prefix`, without that or its newline; or NULL. */
static char *read_line(const char *path, const char *prefix)
{
	FILE *file = fopen(path, "re");
	if (!file)
		return NULL;

	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	char *rest = NULL;
	while (!rest && getline(&line, &capacity, file) >= 0)
		if (starts_with(line, prefix))
			rest = strndup(line + strlen(prefix), strcspn(line + strlen(prefix), "\n"));
	fclose(file);
	return rest;
}

/* Such a file holds "max", an amount, or an amount and the period that it is for. */
static uint64_t read_limit(const char *group, const char *name)
{
	SCOPED(buffer) path = {0};
	buffer_printf(&path, CGROUP_ROOT "%s/%s", group, name);
	AUTO_FREE char *line = read_line(buffer_text(&path), "");

	char *end = NULL;
	uint64_t amount = line ? strtoull(line, &end, 10) : 0;
	if (amount == 0)
		return UINT64_MAX;
	uint64_t period = strtoull(end, NULL, 10);
	return period ? (amount + period - 1) / period : amount;
}

static uint64_t within_cgroup(uint64_t amount, const char *name)
{
	AUTO_FREE char *group = read_line("/proc/self/cgroup", UNIFIED_HIERARCHY);
	while (group) {
		uint64_t limit = read_limit(group, name);
		amount = MIN(amount, limit);
		char *slash = strrchr(group, '/');
		if (!slash)
			break;
		*slash = '\0';
	}
	return amount;
}

unsigned machine_cpu_count(void)
{
	cpu_set_t cpus;
	long count = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus)
								    : sysconf(_SC_NPROCESSORS_ONLN);
	return (unsigned)within_cgroup((uint64_t)MAX(count, 1), "cpu.max");
}

uint64_t machine_memory_bytes(void)
{
	uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
	return within_cgroup(installed, "memory.max");
}

uint64_t machine_claim_descriptors(void)
{
	struct rlimit limit = {0};
	getrlimit(RLIMIT_NOFILE, &limit);
	struct rlimit raised = {limit.rlim_max, limit.rlim_max};
	return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}
