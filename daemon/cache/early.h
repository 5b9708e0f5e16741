/* Lookups that a running indexer answers before it has built the whole lines part. The parts that
 * come back serve one request, and are never stored, mapped by a client or published. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "daemon/cache/disk/store.h"
#include "daemon/cache/helper.h"

struct early_lookup {
	atomic_uint references;
	struct stored_part *symbols; /* the whole part */
	uint32_t kinds;              /* PART_BITs of the parts that are to come back */
	atomic_bool is_answered;     /* from then on, `parts` may be read */
	struct stored_part *parts[PART_KIND_COUNT];
	SLIST_ENTRY(early_lookup) link;
	size_t count;
	uint64_t elf_addrs[]; /* ascending, each once */
};

/* Of at most MAX_EARLY_ADDRESSES, in any order. NULL when memory ran out. */
struct early_lookup *early_lookup_new(struct stored_part *symbols, uint32_t kinds,
				      const uint64_t *elf_addrs, size_t count);
/* Accepts NULL. */
void early_lookup_unref(struct early_lookup *lookup);

/* The loop adds to it, and a build takes from it. Zero is empty. */
struct early_queue {
	pthread_mutex_t mutex;
	SLIST_HEAD(, early_lookup) waiting; /* newest first */
};

/* Takes a reference. A lookup may be added once, and may never be answered. */
void early_queue_add(struct early_queue *queue, struct early_lookup *lookup);
void early_queue_clear(struct early_queue *queue);

/* A build's side of the exchange with one indexer. Without a queue it has no questions. */
struct early_exchange {
	struct early_queue *queue;
	struct part_key key;
	struct early_lookup *asked; /* that the indexer is working on, or NULL */
	struct draft drafts[PART_KIND_COUNT];
};

/* Answers PACKET_READY with the oldest lookup, if there is one. */
int early_exchange_ask(struct early_exchange *exchange, struct helper *indexer,
		       struct symd_error *err);
/* Seals and validates what the indexer has written, and wakes the loop. */
void early_exchange_accept(struct early_exchange *exchange, struct globals *globals);
/* Gives up on the lookup that was asked. Its request then waits for the whole part. */
void early_exchange_clear(struct early_exchange *exchange);
