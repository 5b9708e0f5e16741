/* The daemon's options, from its command line and its configuration file. */
#pragma once

#include <stdio.h>

#include "base/arena.h"
#include "base/array.h"
#include "base/error.h"

typedef ARRAY(const char *) string_array;

/* Each field is the option of the same name; config.c describes them. */
struct config {
	const char *config;
	const char *socket;
	uint64_t socket_mode;
	const char *cache_dir;
	uint64_t cache_size;
	const char *state_dir;
	string_array debug_dirs;
	const char *debuginfod; /* NULL for none, as are `state_dir`, `bucket` and `http` */
	const char *bucket;
	const char *bucket_region;
	uint64_t fetches;
	uint64_t fetch_timeout_ms;
	uint64_t fetch_size;
	uint64_t miss_memory_ms;
	uint64_t outage_memory_ms;
	const char *http;
	const char *http_token_file;
	bool http_no_token;
	uint64_t http_body;
	uint64_t http_requests;
	uint64_t http_timeout_ms;
	uint64_t upload_size;
	uint64_t threads;
	uint64_t jobs;
	uint64_t job_timeout_ms;
	uint64_t job_memory;
	uint64_t max_modules;
	uint64_t max_mapped;
	uint64_t user_connections;
	uint64_t user_bytes;
	uint64_t idle_exit_ms;
	bool verbose;
	bool help;
	bool version;

	struct arena strings;
};

/* Fills a zeroed `config` with the defaults, then the file's options, then the command line's.
 * `socket` and `cache_dir` stay NULL unless they are given. A wrong option fails with EINVAL and
 * is named, with its line if it is in the file. */
int config_load(struct config *config, int argc, char **argv, struct symd_error *err);
/* Applies the lines of a configuration file, which `name` stands for in messages. */
int config_read(struct config *config, int fd, const char *name, struct symd_error *err);
void config_clear(struct config *config);

void config_print_help(FILE *out);
