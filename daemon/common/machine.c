#include "daemon/common/machine.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/buffer.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* Where a version of cgroups keeps a limit. A quota is an amount of time in each period. */
struct limit_files {
	const char *controller; /* empty in version 2 */
	const char *amount;
	const char *period; /* NULL if there is none, or it follows the amount */
};

#define VERSION_COUNT 2

static const struct limit_files cpu_files[VERSION_COUNT] = {
	{"", "cpu.max", NULL},
	{"cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"},
};
static const struct limit_files memory_files[VERSION_COUNT] = {
	{"", "memory.max", NULL},
	{"memory", "memory.limit_in_bytes", NULL},
};

static bool list_has(char *list, const char *word)
{
	while (list)
		if (strcmp(strsep(&list, ","), word) == 0)
			return true;
	return false;
}

/* This process's group, from a line "NUMBER:CONTROLLER,CONTROLLER:GROUP"; or NULL. */
static char *find_group(const char *controller)
{
	FILE *file = fopen("/proc/self/cgroup", "re");
	if (!file)
		return NULL;

	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	char *group = NULL;
	while (!group && getline(&line, &capacity, file) >= 0) {
		char *rest = line;
		strsep(&rest, ":");
		if (list_has(strsep(&rest, ":"), controller) && rest)
			group = strndup(rest, strcspn(rest, "\n"));
	}
	fclose(file);
	return group;
}

/* Leaves a number that the file lacks as it was. */
static void read_numbers(const char *controller, const char *group, const char *name,
			 int64_t *first, int64_t *second)
{
	SCOPED(buffer) path = {0};
	buffer_printf(&path, CGROUP_ROOT "/%s%s/%s", controller, group, name);
	AUTO_CLOSE int fd = open(buffer_text(&path), O_RDONLY | O_CLOEXEC);
	char text[64] = "", *end;
	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		return;
	*first = strtoll(text, &end, 10);
	if (second && *end == ' ')
		*second = strtoll(end, NULL, 10);
}

/* No limit is written as "max" or -1. */
static uint64_t read_limit(const struct limit_files *files, const char *group)
{
	int64_t amount = 0, period = 1;
	read_numbers(files->controller, group, files->amount, &amount, &period);
	if (files->period)
		read_numbers(files->controller, group, files->period, &period, NULL);
	return amount > 0 && period > 0 ? (uint64_t)((amount - 1) / period + 1) : UINT64_MAX;
}

static uint64_t within_cgroups(uint64_t amount, const struct limit_files versions[VERSION_COUNT])
{
	for (const struct limit_files *files = versions; files < versions + VERSION_COUNT;
	     files++) {
		AUTO_FREE char *group = find_group(files->controller);
		for (char *end = group ? strchr(group, '\0') : NULL; end;
		     end = strrchr(group, '/')) {
			*end = '\0';
			uint64_t limit = read_limit(files, group);
			amount = MIN(amount, limit);
		}
	}
	return amount;
}

unsigned machine_cpu_count(void)
{
	cpu_set_t cpus;
	long count = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus)
								    : sysconf(_SC_NPROCESSORS_ONLN);
	return (unsigned)within_cgroups((uint64_t)MAX(count, 1), cpu_files);
}

uint64_t machine_memory_bytes(void)
{
	uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
	return within_cgroups(installed, memory_files);
}

uint64_t machine_claim_descriptors(void)
{
	struct rlimit limit = {0};
	getrlimit(RLIMIT_NOFILE, &limit);
	struct rlimit raised = {limit.rlim_max, limit.rlim_max};
	return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}
