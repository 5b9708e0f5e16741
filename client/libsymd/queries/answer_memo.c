#include "libsymd/queries/answer_memo.h"

/* Past either limit, the memo starts afresh. */
#define MAX_ENTRIES (16 * KIB)
#define MAX_FRAMES (64 * KIB)
#define SLOT_BITS 16
/* So many addresses are sought, then those that are new looked up together, and then all copied. */
#define SLICE_SIZE 256
/* So many frames are copied whether an answer has them or not, which spares most a branch. */
#define COPIED_FRAMES 2

/* A miss costs half a lookup more, and a hit saves most of one. After a trial with too few hits the
 * memo rests, twice as long each time. It starts with a rest, so a small job never pays for it. */
#define TRIAL_LENGTH 4096
#define MIN_TRIAL_HITS (TRIAL_LENGTH / 3)
#define FIRST_REST 512
#define SHORTEST_REST ((size_t)2 * TRIAL_LENGTH)
#define LONGEST_REST ((size_t)128 * TRIAL_LENGTH)

struct memo_key {
	const struct symd_module *module;
	uint64_t address;
	uint32_t flags; /* of the address, and above them those of the call */
};

struct memo_entry {
	struct memo_key key;
	uint32_t first_frame;
	bool has_module_reason; /* which the module may keep elsewhere by the next call */
	struct symd_answer answer;
};

struct answer_memo {
	uint64_t epoch;
	uint16_t *slots; /* a hash table of positions in `entries`, plus 1 */
	ARRAY(struct memo_entry) entries;
	ARRAY(struct symd_frame) frames;
	struct answers fresh; /* scratch */

	/* These count addresses. */
	size_t rest_left;
	size_t next_rest;
	size_t tried;
	size_t hits;
};

struct address_slice {
	size_t count;
	uint16_t positions[SLICE_SIZE]; /* of each address's entry */
	size_t new_count;               /* their entries are the last ones */
	struct symd_address new_addresses[SLICE_SIZE];
};

struct answer_memo *answer_memo_new(void)
{
	struct answer_memo *memo = malloc(sizeof(*memo));
	if (memo)
		*memo = (struct answer_memo){.rest_left = FIRST_REST, .next_rest = SHORTEST_REST};
	return memo;
}

void answer_memo_free(struct answer_memo *memo)
{
	if (!memo)
		return;
	free(memo->slots);
	free(memo->entries.items);
	free(memo->frames.items);
	answers_clear(&memo->fresh);
	free(memo);
}

static void forget(struct answer_memo *memo)
{
	if (memo->entries.count)
		memset(memo->slots, 0, sizeof(*memo->slots) << SLOT_BITS);
	memo->entries.count = memo->frames.count = 0;
}

static bool make_room(struct answer_memo *memo, size_t count)
{
	if (memo->entries.count + count > MAX_ENTRIES || memo->frames.count > MAX_FRAMES)
		forget(memo);
	if (!memo->slots)
		memo->slots = calloc((size_t)1 << SLOT_BITS, sizeof(*memo->slots));
	return memo->slots && array_reserve(&memo->entries, count);
}

/* The slot of the key's entry, or the empty one where that would go. */
static uint16_t *probe(const struct answer_memo *memo, struct memo_key key)
{
	uint64_t mixed = key.address ^ (uintptr_t)key.module << 16;
	for (size_t i = mixed * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS);; i++) {
		uint16_t *slot = &memo->slots[i % ((size_t)1 << SLOT_BITS)];
		if (*slot == 0)
			return slot;
		const struct memo_key *held = &memo->entries.items[*slot - 1].key;
		if (LIKELY(held->address == key.address && held->module == key.module &&
			   held->flags == key.flags))
			return slot;
	}
}

/* Gives each new address an entry, so far without an answer. */
static void find_entries(struct answer_memo *memo, const struct symd_address *addresses,
			 uint32_t flags, struct address_slice *slice)
{
	slice->new_count = 0;
	for (size_t i = 0; i < slice->count; i++) {
		struct memo_key key = {.module = addresses[i].module,
				       .address = addresses[i].address,
				       .flags = addresses[i].flags | flags << 16};
		uint16_t *slot = probe(memo, key);
		if (UNLIKELY(*slot == 0)) {
			memo->entries.items[memo->entries.count++].key = key;
			*slot = (uint16_t)memo->entries.count;
			slice->new_addresses[slice->new_count++] = addresses[i];
		}
		slice->positions[i] = *slot - 1;
	}
}

static bool answer_new_entries(struct answer_memo *memo, const struct address_slice *slice,
			       uint32_t flags)
{
	struct answers *fresh = &memo->fresh;
	if (index_symbolize(slice->new_addresses, slice->new_count, flags, fresh, NULL) < 0 ||
	    !array_reserve(&memo->frames, fresh->frames.count + COPIED_FRAMES))
		return false;

	memcpy(memo->frames.items + memo->frames.count, fresh->frames.items,
	       fresh->frames.count * sizeof(struct symd_frame));
	struct memo_entry *entry = memo->entries.items + memo->entries.count - slice->new_count;
	for (size_t i = 0; i < slice->new_count; i++, entry++) {
		const struct symd_answer *answer = &fresh->answers.items[i];
		entry->answer = *answer;
		entry->has_module_reason =
			answer->reason && answer->reason == entry->key.module->reason;
		entry->first_frame = (uint32_t)memo->frames.count;
		memo->frames.count += answer->frame_count;
	}
	return true;
}

static bool copy_answers(const struct answer_memo *memo, const struct address_slice *slice,
			 struct answers *out)
{
	const struct memo_entry *entries = memo->entries.items;
	const struct symd_frame *known_frames = memo->frames.items;
	size_t frame_count = 0;
	for (size_t i = 0; i < slice->count; i++)
		frame_count += entries[slice->positions[i]].answer.frame_count;
	if (!array_reserve(&out->frames, frame_count + COPIED_FRAMES))
		return false;

	struct symd_answer *answer = out->answers.items + out->answers.count;
	struct symd_frame *frames = out->frames.items + out->frames.count;
	for (size_t i = 0; i < slice->count; i++, answer++) {
		const struct memo_entry *entry = &entries[slice->positions[i]];
		const struct symd_frame *known = known_frames + entry->first_frame;
		*answer = entry->answer;
		answer->frames = frames;
		if (entry->has_module_reason)
			answer->reason = entry->key.module->reason;
		memcpy(frames, known, COPIED_FRAMES * sizeof(*frames));
		for (size_t f = COPIED_FRAMES; f < answer->frame_count; f++)
			frames[f] = known[f];
		frames += answer->frame_count;
	}
	out->answers.count += slice->count;
	out->frames.count += frame_count;
	return true;
}

static void judge(struct answer_memo *memo, const struct address_slice *slice)
{
	memo->tried += slice->count;
	memo->hits += slice->count - slice->new_count;
	if (memo->tried < TRIAL_LENGTH)
		return;

	if (memo->hits < MIN_TRIAL_HITS) {
		memo->rest_left = memo->next_rest;
		memo->next_rest = MIN(2 * memo->next_rest, LONGEST_REST);
	} else {
		memo->next_rest = SHORTEST_REST;
	}
	memo->tried = memo->hits = 0;
}

static bool append_slice(struct answer_memo *memo, const struct symd_address *addresses,
			 size_t count, uint32_t flags, struct answers *out)
{
	if (!make_room(memo, count))
		return false;
	struct address_slice slice;
	slice.count = count;
	find_entries(memo, addresses, flags, &slice);
	if (slice.new_count && !answer_new_entries(memo, &slice, flags)) {
		forget(memo);
		return false;
	}
	judge(memo, &slice);
	return copy_answers(memo, &slice, out);
}

int answer_memo_symbolize(struct answer_memo *memo, uint64_t epoch,
			  const struct symd_address *addresses, size_t count, uint32_t flags,
			  struct answers *out, struct symd_error *err)
{
	if (count <= memo->rest_left) {
		memo->rest_left -= count;
		return index_symbolize(addresses, count, flags, out, err);
	}
	if (memo->epoch != epoch)
		forget(memo);
	memo->epoch = epoch;

	size_t capacity = out->frames.capacity;
	out->answers.count = out->frames.count = 0;
	bool ok = array_reserve(&out->answers, count);
	while (ok && out->answers.count < count) {
		const struct symd_address *next = addresses + out->answers.count;
		size_t left = count - out->answers.count;
		size_t resting = MIN(left, memo->rest_left);
		memo->rest_left -= resting;
		ok = resting ? answers_append(out, next, resting, flags)
			     : append_slice(memo, next, MIN(left, SLICE_SIZE), flags, out);
	}
	if (!ok)
		return fail_memory(err, "symbolizing");
	if (out->frames.capacity != capacity)
		answers_find_frames(out);
	return 0;
}
