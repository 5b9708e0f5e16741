/* What remote sources have lately lacked or failed at, so that they are not asked again at once.
 * The table has a fixed size: forgetting early costs only a question. For any thread. */
#pragma once

#include <pthread.h>

#include "base/error.h"

/* Zero but for the mutex is empty. */
struct setbacks {
	pthread_mutex_t mutex;
	struct setback *entries;
};

void setbacks_clear(struct setbacks *setbacks);

/* `key` is a hash of what was asked. */
void setback_note(struct setbacks *setbacks, uint64_t key, const struct symd_error *err,
		  uint64_t memory_ms);
/* Fails as was noted, or returns 0. */
int setback_recall(struct setbacks *setbacks, uint64_t key, struct symd_error *err);
