#include "daemon/common/setbacks.h"

#include "base/io.h"

#define ENTRY_COUNT 16384

struct setback {
	uint64_t key;
	uint64_t until_ms;
	int code;
	char *message;
};

void setbacks_clear(struct setbacks *setbacks)
{
	for (size_t i = 0; setbacks->entries && i < ENTRY_COUNT; i++)
		free(setbacks->entries[i].message);
	free(MOVE(setbacks->entries));
}

void setback_note(struct setbacks *setbacks, uint64_t key, const struct symd_error *err,
		  uint64_t memory_ms)
{
	pthread_mutex_lock(&setbacks->mutex);
	if (!setbacks->entries)
		setbacks->entries = calloc(ENTRY_COUNT, sizeof(*setbacks->entries));
	if (setbacks->entries) {
		struct setback *entry = &setbacks->entries[key % ENTRY_COUNT];
		free(entry->message);
		*entry = (struct setback){key, monotonic_ms() + memory_ms, err->code,
					  strdup(err->message)};
	}
	pthread_mutex_unlock(&setbacks->mutex);
}

int setback_recall(struct setbacks *setbacks, uint64_t key, struct symd_error *err)
{
	int r = 0;
	pthread_mutex_lock(&setbacks->mutex);
	struct setback *entry = setbacks->entries ? &setbacks->entries[key % ENTRY_COUNT] : NULL;
	if (entry && entry->key == key && entry->message && monotonic_ms() < entry->until_ms)
		r = fail(err, entry->code, "%s", entry->message);
	pthread_mutex_unlock(&setbacks->mutex);
	return r;
}
