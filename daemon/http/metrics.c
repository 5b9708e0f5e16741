#include <assert.h>
#include <inttypes.h>

#include "daemon/http/server.h"
#include "daemon/requests/statistics.h"

#define REQUESTS "symd_http_requests_total"
#define DURATION "symd_http_request_duration_seconds"

/* The last stands for any other too. */
static const unsigned statuses[METRICS_STATUS_COUNT] = {200, 400, 401, 403, 404, 405, 408,
							409, 413, 415, 503, 507, 500};

static const uint64_t bounds_us[METRICS_BUCKET_COUNT] = {
	100,   250,    500,    1000,   2500,    5000,    10000,   25000,
	50000, 100000, 250000, 500000, 1000000, 2500000, 5000000, 15000000,
};

static struct route_metrics *metrics_of(struct http_metrics *metrics, const char *label)
{
	struct route_metrics *route = metrics->routes;
	while (route->label && strcmp(route->label, label) != 0)
		route++;
	assert(route < metrics->routes + METRICS_ROUTE_COUNT - 1);
	route->label = label;
	return route;
}

void metrics_count(struct http_metrics *metrics, const char *label, unsigned status,
		   uint64_t duration_us)
{
	size_t row = 0, bucket = 0;
	while (row + 1 < METRICS_STATUS_COUNT && statuses[row] != status)
		row++;
	while (bucket < METRICS_BUCKET_COUNT && duration_us > bounds_us[bucket])
		bucket++;

	struct route_metrics *route = metrics_of(metrics, label);
	route->by_status[row]++;
	route->by_duration[bucket]++;
	route->total_us += duration_us;
}

static void write_single(struct buffer *out, const char *name, const char *suffix, uint64_t value)
{
	const char *last_word = strrchr(*suffix ? suffix : name, '_');
	bool rises = last_word && strcmp(last_word, "_total") == 0;
	buffer_printf(out, "# TYPE symd_%s%s %s\nsymd_%s%s %" PRIu64 "\n", name, suffix,
		      rises ? "counter" : "gauge", name, suffix, value);
}

static void write_statuses(struct buffer *out, const struct route_metrics *route)
{
	for (size_t i = 0; i < METRICS_STATUS_COUNT; i++)
		if (route->by_status[i])
			buffer_printf(out, REQUESTS "{route=\"%s\",code=\"%u\"} %" PRIu64 "\n",
				      route->label, statuses[i], route->by_status[i]);
}

static void write_durations(struct buffer *out, const struct route_metrics *route)
{
	const char *label = route->label;
	uint64_t below = 0;
	for (size_t i = 0; i < METRICS_BUCKET_COUNT; i++) {
		below += route->by_duration[i];
		buffer_printf(out, DURATION "_bucket{route=\"%s\",le=\"%g\"} %" PRIu64 "\n", label,
			      (double)bounds_us[i] / 1e6, below);
	}
	uint64_t total = below + route->by_duration[METRICS_BUCKET_COUNT];
	buffer_printf(out, DURATION "_bucket{route=\"%s\",le=\"+Inf\"} %" PRIu64 "\n", label,
		      total);
	buffer_printf(out, DURATION "_sum{route=\"%s\"} %.6f\n", label,
		      (double)route->total_us / 1e6);
	buffer_printf(out, DURATION "_count{route=\"%s\"} %" PRIu64 "\n", label, total);
}

void metrics_write(const struct http_server *server, struct buffer *out)
{
	struct statistic statistics[STATISTIC_COUNT];
	statistics_read(server->globals, server->dispatcher->modules->users, statistics);
	for (size_t i = 0; i < STATISTIC_COUNT; i++) {
		write_single(out, statistics[i].name, "", statistics[i].value);
		if (statistics[i].limit)
			write_single(out, statistics[i].name, "_limit", statistics[i].limit);
	}
	write_single(out, "http_requests_in_flight", "", server->request_count);
	write_single(out, "http_requests_in_flight", "_limit",
		     server->globals->config->http_requests);
	write_single(out, "uptime_seconds", "", (monotonic_ms() - server->loop->started_ms) / 1000);

	buffer_append_text(out, "# HELP " REQUESTS " Requests that were answered.\n"
				"# TYPE " REQUESTS " counter\n");
	for (const struct route_metrics *route = server->metrics.routes; route->label; route++)
		write_statuses(out, route);
	buffer_append_text(out, "# HELP " DURATION " From a request's last byte to its reply.\n"
				"# TYPE " DURATION " histogram\n");
	for (const struct route_metrics *route = server->metrics.routes; route->label; route++)
		write_durations(out, route);
}
