/* Times one batch after another over the socket, for as long as a command runs. */
#include <err.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/sort.h"
#include "driver.h"

#define BATCH_SIZE 64

static uint64_t time_batch(const struct workload *w, size_t number)
{
	const struct symd_address *batch =
		&w->addresses[number % (w->count / BATCH_SIZE) * BATCH_SIZE];
	const struct symd_answer *answers;
	struct symd_error error;
	uint64_t started_ns = now_ns();
	check(symd_symbolize(w->symd, batch, BATCH_SIZE, 0, w->result, &answers, &error), &error);
	return now_ns() - started_ns;
}

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: latency MODULE ADDRESS_FILE COMMAND...");
	struct workload w = workload_open(SYMD_NO_MAP, argv[1], SYMD_PART_LINES, argv[2]);

	pid_t pid;
	if (posix_spawnp(&pid, argv[3], NULL, NULL, argv + 3, environ) != 0)
		errx(1, "cannot start %s", argv[3]);
	AUTO_ARRAY(uint64_t) times = {0};
	int status = 0;
	do {
		uint64_t time_ns = time_batch(&w, times.count);
		if (!array_push(&times, time_ns))
			errx(1, "out of memory");
	} while (waitpid(pid, &status, WNOHANG) == 0);
	if (status != 0 || !sort_by_key(times.items, times.count, sizeof(*times.items)))
		errx(1, "%s failed", argv[3]);

	printf("{\"p99_ns\": %ju, \"median_ns\": %ju}\n",
	       (uintmax_t)times.items[times.count * 99 / 100],
	       (uintmax_t)times.items[times.count / 2]);
	workload_close(&w);
	return 0;
}
