/* The daemon's figures, and those of its HTTP requests, in Prometheus's text format. */
#pragma once

#include "daemon/requests/request.h"

/* A route is numbered as its request's body; all else is route 0. */
#define METRICS_ROUTE_COUNT 32
#define METRICS_STATUS_COUNT 11
#define METRICS_BUCKET_COUNT 16

/* Zero is ready. */
struct http_metrics {
	struct route_metrics {
		uint64_t by_status[METRICS_STATUS_COUNT];
		uint64_t by_duration[METRICS_BUCKET_COUNT + 1];
		uint64_t total_us;
	} routes[METRICS_ROUTE_COUNT];
};

void metrics_count(struct http_metrics *metrics, Symd__Request__BodyCase route, int status,
		   uint64_t duration_us);
void metrics_write(const struct http_metrics *metrics, const struct dispatcher *dispatcher,
		   size_t in_flight, struct buffer *out);
