/* Times requests of one address each, in turns with a bare echo. */
#include <err.h>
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

static int compare_times(const void *a, const void *b)
{
	double left = *(const double *)a, right = *(const double *)b;

	return (left > right) - (left < right);
}

/* Not the best round: in that one the scheduler happened to put both ends on one core. */
static double median(double times[ROUNDS])
{
	qsort(times, ROUNDS, sizeof(*times), compare_times);
	return times[ROUNDS / 2];
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: round_trip MODULE ADDRESS_FILE");

	struct echo echo = echo_start(REQUEST_SIZE, REPLY_SIZE);
	struct workload w = workload_open(SYMD_NO_MAP, argv[1], SYMD_PART_LINES, argv[2]);
	double requests[ROUNDS], echoes[ROUNDS];

	for (size_t round = 0; round < ROUNDS; round++) {
		requests[round] = time_requests(&w, round * TRIPS);
		echoes[round] = time_echoes(&echo);
	}

	printf("{\"ns\": %.0f, \"echo_ns\": %.0f}\n", median(requests), median(echoes));
	workload_close(&w);
	echo_stop(&echo);
	return 0;
}
