#include "daemon/common/backoff.h"

#include "base/io.h"

void backoffs_clear(struct backoffs *backoffs)
{
	for (size_t i = 0; i < BACKOFF_COUNT; i++)
		free(backoffs->entries[i].message);
}

void backoff_start(struct backoffs *backoffs, uint64_t key, const struct symd_error *err,
		   uint64_t memory_ms)
{
	pthread_mutex_lock(&backoffs->mutex);
	struct backoff *entry = &backoffs->entries[key % BACKOFF_COUNT];
	free(entry->message);
	*entry = (struct backoff){
		.key = key,
		.until_ms = monotonic_ms() + memory_ms,
		.code = err->code,
		.message = strdup(err->message),
	};
	pthread_mutex_unlock(&backoffs->mutex);
}

int backoff_check(struct backoffs *backoffs, uint64_t key, struct symd_error *err)
{
	int r = 0;
	pthread_mutex_lock(&backoffs->mutex);
	struct backoff *entry = &backoffs->entries[key % BACKOFF_COUNT];
	if (entry->key == key && entry->message && monotonic_ms() < entry->until_ms)
		r = fail(err, entry->code, "%s", entry->message);
	pthread_mutex_unlock(&backoffs->mutex);
	return r;
}
