/* Rules for a client that does not map, when the daemon cannot do the walk, as with memory behind a
 * callback. Asking for each frame's rule in turn would cost a round trip a frame. So when a walk
 * lacks a rule, every word of its stack that points into code is taken for a return address, and
 * the rules of all those, for all the samples, are fetched together. The guesses decide only what
 * is fetched: the walk is the usual one, and is tried until it lacks nothing. */
#include "libsymd/queries/fallback.h"
#include "libsymd/queries/stacks.h"

#define PAGE_BYTES 4096
/* How much of a stack is scanned in the first round. Each further round takes four times more. */
#define FIRST_SCAN_BYTES (256 * KIB)
#define MOST_SCAN_BYTES (64 * MIB)

struct cached_rule {
	struct symd_address address;
	const struct symd_rule_answer *answer; /* NULL until it is fetched */
};

void rule_cache_clear(struct rule_cache *cache)
{
	free(cache->rules.items);
	int_map_clear(&cache->positions);
}

/* The answer for an address in a module's mapping; or NULL, and it comes with the next fetch. */
static const struct symd_rule_answer *
want_rule(struct stacks_query *q, const struct symd_mapping *mapping, uint64_t runtime_addr)
{
	struct rule_cache *cache = &q->fetched;
	struct symd_address address = symd_mapping_address(mapping, runtime_addr, 0);
	const uint64_t facts[] = {(uintptr_t)address.module, address.address};

	for (uint64_t key = hash_bytes(facts, sizeof(facts));; key += 2) {
		uint64_t *position = int_map_at(&cache->positions, key | 1);
		if (position && !*position &&
		    array_push(&cache->rules, (struct cached_rule){.address = address}))
			*position = cache->rules.count;
		if (!position || !*position) {
			q->failure = fail_memory(q->err, "unwinding");
			return NULL;
		}
		const struct cached_rule *rule = &cache->rules.items[*position - 1];
		if (rule->address.module == address.module &&
		    rule->address.address == address.address)
			return rule->answer;
	}
}

/* Only once a walk has really come to a module that the server lacks are its rules fetched again,
 * now from the local daemon. Returns whether they are to be. */
static bool want_local_rules(struct rule_cache *cache, struct symd_module *handle)
{
	struct client_module *module = client_module_of(handle);
	if (!client_falls_back(module->symd) || !module->served.exists ||
	    module->served.is_on_a_stack)
		return false;
	module->served.is_on_a_stack = true;
	ARRAY_FOREACH(rule, &cache->rules)
		if (rule->address.module == handle)
			rule->answer = NULL;
	cache->fetched_count = 0;
	return true;
}

bool stacks_find_rule(void *context, uint32_t mapping, uint64_t runtime_addr, struct symd_rule *ret)
{
	const struct symd_space *space = context;
	const struct symd_mapping *met = space->view.met[mapping];
	const struct symd_rule_answer *answer = want_rule(space->query, met, runtime_addr);
	if (!answer || (!answer->rule && status_is_lack(answer->status) &&
			want_local_rules(&space->query->fetched, met->module))) {
		space->query->fetched.missed = true;
		return false;
	}
	*ret = answer->rule ? *answer->rule : (struct symd_rule){0};
	if (answer->rule)
		return ret->machine == space->arch->machine;
	return answer->status == SYMD_OK || answer->status == SYMD_OUTSIDE_MODULE;
}

static int fetch_wanted(struct stacks_query *q, struct symd_error *err)
{
	struct rule_cache *cache = &q->fetched;
	struct cached_rule *wanted = cache->rules.items + cache->fetched_count;
	size_t count = cache->rules.count - cache->fetched_count;
	AUTO_FREE struct symd_address *addresses = calloc(count, sizeof(*addresses));
	if (!addresses)
		return fail_memory(err, "unwinding");
	for (size_t i = 0; i < count; i++)
		addresses[i] = wanted[i].address;

	const struct symd_rule_answer *answers;
	batch_forget_modules(q->query.batch);
	q->query.batch->has_guesses = true;
	int r = batch_find_rules(q->query.batch, addresses, count, &answers, err);
	q->query.batch->has_guesses = false;
	if (r < 0)
		return r;
	for (size_t i = 0; i < count; i++)
		wanted[i].answer = &answers[i];
	cache->fetched_count = cache->rules.count;
	return 0;
}

/* ---- Guessing what a walk will need ---- */

struct stack_scan {
	struct stacks_query *query;
	uint64_t most_bytes;
	/* Also for the rarer lookups: of an interrupted frame, and around code without a rule. */
	bool is_thorough;

	const struct symd_space *space;
	const struct thread *thread; /* at the frame that lacks its rule */
};

static void want_code(const struct stack_scan *scan, uint64_t runtime_addr)
{
	const struct shared_mapping *shared = mapping_tree_from(&scan->space->code, runtime_addr);
	if (shared && shared->api.start <= runtime_addr && shared->api.module)
		want_rule(scan->query, &shared->api, runtime_addr);
}

static void want_return_address(const struct stack_scan *scan, uint64_t word)
{
	uint64_t pc = strip_signature(word, scan->thread->signature_mask);
	want_code(scan, pc - 1);
	if (scan->is_thorough) {
		want_code(scan, pc);
		want_code(scan, pc - FUNCTION_ALIGNMENT);
	}
}

/* False if some of it cannot be read. */
static bool scan_page(const struct stack_scan *scan, uint64_t runtime_addr, size_t size)
{
	const struct thread *thread = scan->thread;
	size_t word_size = thread->arch->word_size;
	uint8_t page[PAGE_BYTES];
	bool is_whole = memory_read(&thread->memory, runtime_addr, page, size);
	for (size_t at = 0; at + word_size <= size; at += word_size) {
		uint64_t word = 0;
		if (is_whole)
			memcpy(&word, page + at, word_size);
		else if (!thread_read_word(thread, runtime_addr + at, &word))
			return false;
		want_return_address(scan, word);
	}
	return true;
}

static void scan_stack(const struct stack_scan *scan)
{
	const struct thread *thread = scan->thread;
	const struct arch *arch = thread->arch;
	want_return_address(scan, thread->registers.pc);
	if (thread_knows(thread, arch->link))
		want_return_address(scan, thread->registers.values[arch->link]);
	if (!thread_knows(thread, arch->sp))
		return;

	uint64_t at = thread->registers.values[arch->sp];
	const struct symd_mapping *stack = symd_space_find(scan->space, at);
	uint64_t end = MIN(add_saturating(at, scan->most_bytes), stack ? stack->end : UINT64_MAX);
	for (size_t size; at < end; at += size) {
		size = MIN(end - at, PAGE_BYTES - at % PAGE_BYTES);
		if (!scan_page(scan, at, size))
			return;
	}
}

/* ---- Rounds ---- */

/* Walks on until the stack ends, which gives true, or a rule is lacking. */
static bool try_walk(struct stack_scan *scan, const struct code_sample *sample,
		     struct indexed_frame *frames)
{
	struct stacks_query *q = scan->query;
	struct walk walk;
	struct thread before;
	enum symd_stop stop;
	walk_start(&walk, sample, frames, q->frame_limit);
	q->fetched.missed = false;
	do {
		before = walk.thread;
		stop = walk_frame(&walk);
	} while (!stop && !q->fetched.missed);
	if (!q->fetched.missed)
		return true;

	scan->thread = &before;
	scan_stack(scan);
	scan->thread = NULL;
	return false;
}

int stacks_fetch_rules(struct stacks_query *q, const struct code_sample *samples,
		       struct symd_error *err)
{
	size_t count = q->query.item_count;
	bool *has_ended = arena_calloc(query_arena(&q->query), count, sizeof(*has_ended));
	AUTO_FREE struct indexed_frame *frames = calloc(q->frame_limit, sizeof(*frames));
	if (!has_ended || !frames)
		return fail_memory(err, "unwinding");

	struct stack_scan scan = {.query = q, .most_bytes = FIRST_SCAN_BYTES};
	for (;;) {
		for (size_t i = 0; i < count && !q->failure; i++) {
			scan.space = q->samples[i].space;
			has_ended[i] = has_ended[i] || try_walk(&scan, &samples[i], frames);
		}
		if (q->failure || q->fetched.fetched_count == q->fetched.rules.count)
			return q->failure;
		int r = fetch_wanted(q, err);
		if (r < 0)
			return r;
		scan.most_bytes = MIN(4 * scan.most_bytes, MOST_SCAN_BYTES);
		scan.is_thorough = true;
	}
}
