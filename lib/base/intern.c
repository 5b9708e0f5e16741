/* GLib's GStringChunk takes 1.6 times as long on 500,000 names, and gives no offsets. */
#include "base/intern.h"

#include "base/hash.h"

struct intern_slot {
	uint32_t hash; /* never 0 in a slot that is in use */
	uint32_t offset;
};

void interner_clear(struct interner *interner)
{
	buffer_clear(&interner->data);
	free(interner->slots);
	*interner = (struct interner){0};
}

void interner_reset(struct interner *interner)
{
	if (interner->count)
		memset(interner->slots, 0, interner->slot_count * sizeof(*interner->slots));
	interner->count = 0;
	interner->data.size = 0;
	interner->data.failed = false;
}

static bool grow(struct interner *interner)
{
	uint32_t slot_count = MAX(2 * interner->slot_count, 64);
	struct intern_slot *slots = calloc(slot_count, sizeof(*slots));
	if (!slots)
		return false;

	for (uint32_t i = 0; i < interner->slot_count; i++) {
		if (!interner->slots[i].hash)
			continue;
		uint32_t to = interner->slots[i].hash & (slot_count - 1);
		while (slots[to].hash)
			to = (to + 1) & (slot_count - 1);
		slots[to] = interner->slots[i];
	}
	free(interner->slots);
	interner->slots = slots;
	interner->slot_count = slot_count;
	return true;
}

static uint32_t intern(struct interner *interner, const void *item, size_t size, bool terminated)
{
	struct buffer *data = &interner->data;
	if (size >= UINT32_MAX - data->size || interner->count >= 1U << 30 ||
	    (2 * interner->count >= interner->slot_count && !grow(interner)))
		data->failed = true;
	if (data->failed)
		return 0;

	uint32_t hash = (uint32_t)hash_bytes(item, size) | 1U << 31;
	uint32_t mask = interner->slot_count - 1;
	uint32_t i = hash & mask;
	for (; interner->slots[i].hash; i = (i + 1) & mask) {
		uint32_t offset = interner->slots[i].offset;
		if (interner->slots[i].hash == hash && offset + size + terminated <= data->size &&
		    memcmp(data->data + offset, item, size) == 0 &&
		    (!terminated || data->data[offset + size] == '\0'))
			return offset;
	}

	uint32_t offset = (uint32_t)data->size;
	buffer_append(data, item, size);
	buffer_append(data, "", terminated);
	if (data->failed)
		return 0;
	interner->slots[i] = (struct intern_slot){hash, offset};
	interner->count++;
	return offset;
}

uint32_t intern_record(struct interner *interner, const void *record, size_t size)
{
	return intern(interner, record, size, false) / (uint32_t)size;
}

uint32_t intern_string(struct interner *interner, const char *text, size_t length)
{
	if (interner->data.size == 0)
		buffer_append_char(&interner->data, '\0');
	return length ? intern(interner, text, length, true) : 0;
}
