#include "daemon/cache/early.h"

#include <sys/eventfd.h>

#include "base/sort.h"

_Static_assert(1 + PART_KIND_COUNT <= PACKET_MAX_FDS, "a packet holds a question's files");

struct early_lookup *early_lookup_new(struct stored_part *symbols, uint32_t kinds,
				      const uint64_t *elf_addrs, size_t count)
{
	AUTO_FREE struct early_lookup *lookup =
		calloc(1, sizeof(*lookup) + count * sizeof(*elf_addrs));
	if (!lookup)
		return NULL;
	uint64_t *sorted = memcpy(lookup->elf_addrs, elf_addrs, count * sizeof(*elf_addrs));
	if (!sort_by_key(sorted, count, sizeof(*sorted)))
		return NULL;

	for (size_t i = 0; i < count; i++)
		if (i == 0 || sorted[i] != sorted[lookup->count - 1])
			sorted[lookup->count++] = sorted[i];
	lookup->references = 1;
	lookup->symbols = stored_part_ref(symbols);
	lookup->kinds = kinds;
	return MOVE(lookup);
}

void early_lookup_unref(struct early_lookup *lookup)
{
	if (!lookup || atomic_fetch_sub(&lookup->references, 1) > 1)
		return;
	stored_part_unref(lookup->symbols);
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		stored_part_unref(lookup->parts[kind]);
	free(lookup);
}

/* ---- The queue ---- */

/* Frees the lookups whose requests have gone. Returns the link to the oldest other, or NULL. */
static struct early_lookup **prune(struct early_queue *queue)
{
	struct early_lookup **oldest = NULL;
	for (struct early_lookup **at = &SLIST_FIRST(&queue->waiting), *lookup; (lookup = *at);) {
		if (lookup->references > 1) {
			oldest = at;
			at = &SLIST_NEXT(lookup, link);
		} else {
			*at = SLIST_NEXT(lookup, link);
			early_lookup_unref(lookup);
		}
	}
	return oldest;
}

void early_queue_add(struct early_queue *queue, struct early_lookup *lookup)
{
	lookup->references++;
	pthread_mutex_lock(&queue->mutex);
	prune(queue);
	SLIST_INSERT_HEAD(&queue->waiting, lookup, link);
	pthread_mutex_unlock(&queue->mutex);
}

static struct early_lookup *take_oldest(struct early_queue *queue)
{
	pthread_mutex_lock(&queue->mutex);
	struct early_lookup **oldest = prune(queue);
	struct early_lookup *lookup = oldest ? MOVE(*oldest) : NULL;
	pthread_mutex_unlock(&queue->mutex);
	return lookup;
}

void early_queue_clear(struct early_queue *queue)
{
	for (struct early_lookup *lookup; (lookup = SLIST_FIRST(&queue->waiting));) {
		SLIST_REMOVE_HEAD(&queue->waiting, link);
		early_lookup_unref(lookup);
	}
}

/* ---- The exchange ---- */

static bool has_kind(const struct early_lookup *lookup, enum part_kind kind)
{
	return lookup && (lookup->kinds & PART_BIT(kind));
}

static bool open_drafts(struct early_exchange *exchange, struct globals *globals,
			struct packet *question)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		exchange->drafts[kind] = DRAFT_NONE;

	struct symd_error err;
	question->fds[question->fd_count++] = exchange->asked->symbols->fd;
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		if (!has_kind(exchange->asked, kind))
			continue;
		if (draft_open(globals, true, &exchange->drafts[kind], &err) < 0)
			return false;
		question->fds[question->fd_count++] = exchange->drafts[kind].write_fd;
	}
	return true;
}

int early_exchange_ask(struct early_exchange *exchange, struct helper *indexer,
		       struct symd_error *err)
{
	early_exchange_clear(exchange);
	exchange->asked = exchange->queue ? take_oldest(exchange->queue) : NULL;
	const struct early_lookup *lookup = exchange->asked;
	struct packet question = {.type = PACKET_QUESTION};
	if (lookup && open_drafts(exchange, indexer->globals, &question)) {
		question.value = lookup->kinds;
		question.text = bytes_of(lookup->elf_addrs, lookup->count * sizeof(uint64_t));
	} else {
		question.fd_count = 0;
		early_exchange_clear(exchange);
	}
	return helper_send(indexer, &question, err);
}

/* The indexer is still running, but cannot change a part once it is sealed. */
static bool take_parts(struct early_exchange *exchange)
{
	struct stored_part **parts = exchange->asked->parts;
	struct part_key key = exchange->key;
	struct symd_error err;
	for (key.kind = 0; key.kind < PART_KIND_COUNT; key.kind++) {
		if (!has_kind(exchange->asked, key.kind))
			continue;
		if (draft_validate(&exchange->drafts[key.kind], &key, &parts[key.kind], &err) < 0)
			return false;
		enum part_kind parent = part_kind_parent(key.kind);
		if (parent != key.kind &&
		    !part_accompanies(parts[key.kind]->part, part_of(parts[parent])))
			return false;
	}
	return true;
}

void early_exchange_accept(struct early_exchange *exchange, struct globals *globals)
{
	if (exchange->asked && stored_part_is_intact(exchange->asked->symbols) &&
	    take_parts(exchange)) {
		exchange->asked->is_answered = true;
		eventfd_write(globals->wake_fd, 1);
	}
	early_exchange_clear(exchange);
}

void early_exchange_clear(struct early_exchange *exchange)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (has_kind(exchange->asked, kind))
			draft_clear(&exchange->drafts[kind]);
	early_lookup_unref(MOVE(exchange->asked));
}
