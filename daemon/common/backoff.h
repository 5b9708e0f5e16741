/* Remembers what a server lacked or failed at, so that it is not asked again at once. The table
 * has a fixed size, and an entry that is overwritten costs only one more question. For any thread.
 */
#pragma once

#include <pthread.h>

#include "base/error.h"

#define BACKOFF_COUNT 16384

/* Initialize the mutex, and zero the rest. */
struct backoffs {
	pthread_mutex_t mutex;
	struct backoff {
		uint64_t key;
		uint64_t until_ms;
		int code;
		char *message;
	} entries[BACKOFF_COUNT];
};

void backoffs_clear(struct backoffs *backoffs);

/* `key` is a hash of what was asked. */
void backoff_start(struct backoffs *backoffs, uint64_t key, const struct symd_error *err,
		   uint64_t memory_ms);
/* Fails with the remembered error while the backoff lasts; otherwise returns 0. */
int backoff_check(struct backoffs *backoffs, uint64_t key, struct symd_error *err);
