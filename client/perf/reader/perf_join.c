#include "perf/reader/perf_join.h"

#include "perf/reader/perf_events.h"

/* A chain can end with this mark and a cookie. It is newer than some headers. */
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

struct held_sample {
	struct perf_record record;
	uint64_t words[]; /* what that points to */
};

struct joined_thread {
	uint32_t pid;
	bool has_exited;
	struct held_sample *sleep;            /* or NULL */
	ARRAY(struct held_sample *) deferred; /* all have one cookie */
};

static void free_released(struct perf_joiner *joiner)
{
	ARRAY_FOREACH(held, &joiner->released)
		free(*held);
	joiner->released.count = 0;
}

void perf_joiner_clear(struct perf_joiner *joiner)
{
	ARRAY_FOREACH(thread, &joiner->threads) {
		free(thread->sleep);
		ARRAY_FOREACH(held, &thread->deferred)
			free(*held);
		free(thread->deferred.items);
	}
	free_released(joiner);
	free(joiner->released.items);
	free(joiner->threads.items);
	free(joiner->due.items);
	int_map_clear(&joiner->thread_positions);
	arena_clear(&joiner->arena);
}

void perf_join_begin(struct perf_joiner *joiner, const struct perf_facts *facts)
{
	free_released(joiner);
	arena_reset(&joiner->arena);
	joiner->due.count = 0;
	joiner->facts = facts;

	uint32_t event = joiner->times_sleeps ? perf_find_sleep_event(facts) : PERF_NO_EVENT;
	bool is_timed =
		event != PERF_NO_EVENT && perf_event_is_off_cpu(&facts->events.items[event]);
	joiner->switch_event = is_timed ? PERF_NO_EVENT : event;
}

static void emit(struct perf_joiner *joiner, const struct perf_record *record)
{
	joiner->failed |= !array_push(&joiner->due, record);
}

/* NULL when memory ran out. */
static struct joined_thread *thread_of(struct perf_joiner *joiner, uint32_t tid)
{
	uint64_t *position = int_map_at(&joiner->thread_positions, (uint64_t)tid + 1);
	if (!position || (!*position && !array_push(&joiner->threads, (struct joined_thread){0}))) {
		joiner->failed = true;
		return NULL;
	}
	if (!*position)
		*position = joiner->threads.count;
	return &joiner->threads.items[*position - 1];
}

/* ---- Held samples ---- */

static const void *copy_to(uint8_t **at, const void *data, size_t size)
{
	const void *copy = size ? memcpy(*at, data, size) : NULL;
	*at += size;
	return copy;
}

/* NULL when memory ran out. */
static struct held_sample *hold(struct perf_joiner *joiner, const struct perf_record *record)
{
	const struct perf_sample *from = &record->sample;
	size_t chain_size = from->chain_count * sizeof(*from->chain);
	size_t branches_size = from->branch_count * sizeof(*from->branches);
	struct held_sample *held = malloc(sizeof(*held) + chain_size + branches_size +
					  from->registers.size + from->user_stack.size);
	joiner->failed |= !held;
	if (!held)
		return NULL;

	held->record = *record;
	struct perf_sample *to = &held->record.sample;
	uint8_t *at = (uint8_t *)held->words;
	to->chain = copy_to(&at, from->chain, chain_size);
	to->branches = copy_to(&at, from->branches, branches_size);
	to->registers.data = copy_to(&at, from->registers.data, from->registers.size);
	to->user_stack.data = copy_to(&at, from->user_stack.data, from->user_stack.size);
	return held;
}

/* Takes over `held`. */
static void release(struct perf_joiner *joiner, struct held_sample *held)
{
	if (array_push(&joiner->released, held)) {
		emit(joiner, &held->record);
	} else {
		free(held);
		joiner->failed = true;
	}
}

/* ---- Deferred call chains ---- */

static bool is_deferred(const struct perf_sample *sample)
{
	return sample->chain_count >= 2 &&
	       sample->chain[sample->chain_count - 2] == CONTEXT_USER_DEFERRED;
}

static uint64_t cookie_of(const struct held_sample *held)
{
	return held->record.sample.chain[held->record.sample.chain_count - 1];
}

static void append_user_chain(struct perf_joiner *joiner, struct perf_sample *sample,
			      const struct perf_deferred_chain *user)
{
	size_t count = sample->chain_count + 1 + user->count;
	uint64_t *chain = arena_array(&joiner->arena, count, sizeof(*chain));
	joiner->failed |= !chain;
	if (!chain)
		return;
	memcpy(chain, sample->chain, sample->chain_count * sizeof(*chain));
	chain[sample->chain_count] = PERF_CONTEXT_USER;
	memcpy(chain + sample->chain_count + 1, user->addresses, user->count * sizeof(*chain));
	sample->chain = chain;
	sample->chain_count = count;
}

/* `user` is NULL if their chain will not come. */
static void release_deferred(struct perf_joiner *joiner, struct joined_thread *thread,
			     const struct perf_deferred_chain *user)
{
	ARRAY_FOREACH(held, &thread->deferred) {
		struct perf_sample *sample = &(*held)->record.sample;
		sample->lacks_user_chain =
			!user || !user->count || user->cookie != cookie_of(*held);
		sample->chain_count -= 2;
		if (!sample->lacks_user_chain)
			append_user_chain(joiner, sample, user);
		release(joiner, *held);
	}
	thread->deferred.count = 0;
}

/* Takes over `held`. A new cookie means that the thread has left the kernel since the last. */
static void defer(struct perf_joiner *joiner, struct joined_thread *thread,
		  struct held_sample *held)
{
	if (thread->deferred.count && cookie_of(thread->deferred.items[0]) != cookie_of(held))
		release_deferred(joiner, thread, NULL);
	if (!array_push(&thread->deferred, held)) {
		free(held);
		joiner->failed = true;
	}
}

/* ---- Sleeps ---- */

/* A sleep whose end was lost has no length, and is dropped. Neither an idle CPU nor a thread that
 * has exited is asleep. */
static void begin_sleep(struct perf_joiner *joiner, struct joined_thread *thread,
			const struct perf_record *record)
{
	bool is_alive = record->tid != 0 && record->tid != UINT32_MAX && !thread->has_exited;
	free(thread->sleep);
	thread->sleep = is_alive ? hold(joiner, record) : NULL;
}

static void end_sleep(struct perf_joiner *joiner, struct joined_thread *thread, uint64_t time_ns)
{
	struct held_sample *held = MOVE(thread->sleep);
	if (!held)
		return;
	held->record.sample.period = time_ns - MIN(held->record.time_ns, time_ns);
	if (is_deferred(&held->record.sample))
		defer(joiner, thread, held);
	else
		release(joiner, held);
}

/* Some releases of perf swap the two ids in the samples that --off-cpu writes at once. */
static void emit_off_cpu(struct perf_joiner *joiner, const struct perf_record *record)
{
	const struct joined_thread *thread = thread_of(joiner, record->pid);
	if (!thread || record->pid == record->tid || thread->pid != record->tid) {
		emit(joiner, record);
		return;
	}
	struct held_sample *held = hold(joiner, record);
	if (!held)
		return;
	held->record.pid = record->tid;
	held->record.tid = record->pid;
	release(joiner, held);
}

/* ---- Records ---- */

static void take_sample(struct perf_joiner *joiner, const struct perf_record *record)
{
	const struct perf_sample *sample = &record->sample;
	struct joined_thread *thread;
	struct held_sample *held;
	if (sample->event == joiner->switch_event) {
		if ((thread = thread_of(joiner, record->tid)))
			begin_sleep(joiner, thread, record);
	} else if (is_deferred(sample)) {
		if ((thread = thread_of(joiner, record->tid)) && (held = hold(joiner, record)))
			defer(joiner, thread, held);
	} else if (perf_event_is_off_cpu(&joiner->facts->events.items[sample->event])) {
		emit_off_cpu(joiner, record);
	} else {
		emit(joiner, record);
	}
}

/* Samples come out before their thread's exit, after which its process may have no mappings. */
static void take_change(struct perf_joiner *joiner, struct joined_thread *thread,
			const struct perf_record *record)
{
	thread->pid = record->pid;
	thread->has_exited = record->kind == PERF_IS_EXIT;
	if (thread->has_exited) {
		free(MOVE(thread->sleep));
		release_deferred(joiner, thread, NULL);
	}
	emit(joiner, record);
}

void perf_join(struct perf_joiner *joiner, const struct perf_record *record)
{
	if (record->time_ns < PERF_NO_TIME)
		joiner->last_ns = MAX(joiner->last_ns, record->time_ns);

	struct joined_thread *thread;
	switch (record->kind) {
	case PERF_IS_SAMPLE:
		take_sample(joiner, record);
		break;
	case PERF_IS_DEFERRED_CHAIN:
		if ((thread = thread_of(joiner, record->tid)))
			release_deferred(joiner, thread, &record->deferred_chain);
		break;
	case PERF_IS_SWITCH_IN:
		if ((thread = thread_of(joiner, record->tid)))
			end_sleep(joiner, thread, record->time_ns);
		break;
	case PERF_IS_COMM:
	case PERF_IS_FORK:
	case PERF_IS_EXIT:
		if ((thread = thread_of(joiner, record->tid)))
			take_change(joiner, thread, record);
		break;
	default:
		emit(joiner, record);
	}
}

void perf_join_end(struct perf_joiner *joiner)
{
	ARRAY_FOREACH(thread, &joiner->threads) {
		end_sleep(joiner, thread, joiner->last_ns);
		release_deferred(joiner, thread, NULL);
	}
}
