/* Times requests of one address each, in turns with a bare echo. */
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"

enum {
	ROUNDS = 41,
	TRIPS = 500,
	/* About what one address and its answer take. */
	REQUEST_SIZE = 48,
	REPLY_SIZE = 256,
};

static double time_requests(const struct workload *w, size_t first)
{
	uint64_t started_ns = now_ns();

	for (size_t i = first; i < first + TRIPS; i++) {
		const struct symd_answer *answer;
		struct symd_error error;

		check(symd_symbolize(w->symd, &w->addresses[i % w->count], 1, 0, w->result, &answer,
				     &error),
		      &error);
	}
	return (double)(now_ns() - started_ns) / TRIPS;
}

static double time_echoes(const struct echo *echo)
{
	uint64_t started_ns = now_ns();

	for (int i = 0; i < TRIPS; i++)
		echo_round_trip(echo);
	return (double)(now_ns() - started_ns) / TRIPS;
}

static cpu_set_t one_cpu(const char *number)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(strtoul(number, NULL, 10), &set);
	return set;
}

static void pin(pid_t thread, cpu_set_t set)
{
	if (sched_setaffinity(thread, sizeof(set), &set) < 0)
		err(1, "choosing a CPU");
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: round_trip MODULE ADDRESS_FILE CLIENT_CPU SERVER_CPU");

	struct echo echo = echo_start(REQUEST_SIZE, REPLY_SIZE);
	struct workload w = workload_open(SYMD_NO_MAP, argv[1], SYMD_PART_LINES, argv[2]);
	const struct symd_daemon_info *info;
	struct symd_error error;
	check(symd_daemon_describe(w.symd, w.result, &info, &error), &error);
	pid_t daemon_pid = (pid_t)info->pid;
	cpu_set_t all_cpus;
	if (sched_getaffinity(daemon_pid, sizeof(all_cpus), &all_cpus) < 0)
		err(1, "reading the daemon's CPUs");

	/* Left to itself, the scheduler puts one pair on one core and the other on two. */
	pin(0, one_cpu(argv[3]));
	pin(echo.pid, one_cpu(argv[4]));
	pin(daemon_pid, one_cpu(argv[4]));
	double requests[ROUNDS], echoes[ROUNDS];
	for (size_t round = 0; round < ROUNDS; round++) {
		requests[round] = time_requests(&w, round * TRIPS);
		echoes[round] = time_echoes(&echo);
	}
	pin(daemon_pid, all_cpus);

	printf("{\"ns\": %.0f, \"peer_ns\": %.0f}\n", median_of(requests, ROUNDS),
	       median_of(echoes, ROUNDS));
	workload_close(&w);
	echo_stop(&echo);
	return 0;
}
