#include "driver.h"

#include <err.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

size_t heap_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

void check(int r, const struct symd_error *error)
{
	if (r < 0)
		errx(1, "%s", error->message);
}

static void read_addresses(struct workload *w, const char *path)
{
	FILE *file = fopen(path, "re");
	if (!file)
		err(1, "%s", path);

	char line[64];
	while (fgets(line, sizeof(line), file))
		w->count++;
	if (w->count == 0)
		errx(1, "%s holds no address", path);
	w->addresses = calloc(w->count, sizeof(*w->addresses));
	if (!w->addresses)
		err(1, "%s", path);

	rewind(file);
	for (size_t i = 0; i < w->count && fgets(line, sizeof(line), file); i++)
		w->addresses[i] = (struct symd_address){w->module, strtoull(line, NULL, 16), 0};
	fclose(file);
}

struct workload workload_open(uint32_t flags, const char *module_path, uint32_t parts,
			      const char *addresses_path)
{
	struct symd_options options = {.size = sizeof(options), .flags = flags | SYMD_NO_START};
	struct workload w = {.result = symd_result_new()};
	struct symd_error error;

	if (!w.result)
		err(1, "making a result");
	check(symd_open(&options, &w.symd, &error), &error);
	check(symd_module_open(w.symd, module_path, parts, &w.module, &error), &error);
	read_addresses(&w, addresses_path);
	return w;
}

void workload_close(struct workload *workload)
{
	free(workload->addresses);
	symd_result_free(workload->result);
	symd_close(workload->symd);
}

struct echo echo_start(size_t request_size, size_t reply_size)
{
	char *buffer = calloc(1, request_size + reply_size);
	int fds[2];

	if (!buffer || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
		err(1, "starting the echo");
	pid_t pid = fork();
	if (pid < 0)
		err(1, "starting the echo");
	if (pid == 0) {
		close(fds[0]);
		while (recv(fds[1], buffer, request_size, MSG_WAITALL) > 0)
			send(fds[1], buffer, reply_size, 0);
		_exit(0);
	}

	close(fds[1]);
	return (struct echo){fds[0], pid, request_size, reply_size, buffer};
}

void echo_round_trip(const struct echo *echo)
{
	if (send(echo->fd, echo->buffer, echo->request_size, 0) < 0 ||
	    recv(echo->fd, echo->buffer, echo->reply_size, MSG_WAITALL) <= 0)
		err(1, "the echo");
}

void echo_stop(struct echo *echo)
{
	close(echo->fd);
	waitpid(echo->pid, NULL, 0);
	free(echo->buffer);
}

static int compare_values(const void *a, const void *b)
{
	double left = *(const double *)a, right = *(const double *)b;
	return (left > right) - (left < right);
}

double median_of(double *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare_values);
	return values[count / 2];
}
