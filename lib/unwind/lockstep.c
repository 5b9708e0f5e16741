#include "unwind/lockstep.h"

#define LANE_COUNT 16
#define CACHE_LINE 64
#define MEMO_SLOTS_PER_SAMPLE 16
#define MAX_MEMO_BITS 12

/* What a return address leads to. */
struct memo {
	uint64_t pc;
	const struct code_space *space; /* NULL in an empty slot */
	struct rule_shortcut shortcut;
	uint64_t mapping;
};

/* A stack in progress, at a frame that was found by CFI. Its `walk` lags behind. */
struct lane {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
	const struct code_space *space;
	const uint8_t *stack;
	uint64_t stack_addr;
	uint64_t load_limit; /* 8 bytes can be loaded at every offset below this */
	uint64_t word_mask;
	struct stack_frame *next_frame;
	struct stack_frame *frames_end;
	struct walk *walk;
	const struct sample *sample;
	enum stop stop;
};

struct lockstep {
	struct memo *memos;
	unsigned memo_shift;
	uint32_t frame_limit;
	struct stack_frame *frames;
	struct lane lanes[LANE_COUNT];
	struct walk walks[LANE_COUNT];
};

struct lane_list {
	size_t count;
	struct lane *items[LANE_COUNT];
};

static bool suits_a_lane(const struct walk *walk)
{
	const struct thread *thread = &walk->thread;
	return walk->found_by == FOUND_BY_CFI && thread_knows(thread, thread->arch->sp) &&
	       thread_knows(thread, thread->arch->fp);
}

/* Runs the general walk until the lane can take over again. False if the stack has ended. */
static bool walk_generally(struct lane *lane)
{
	struct walk *walk = lane->walk;
	while (!(lane->stop = walk_frame(walk)) && !suits_a_lane(walk))
		continue;

	const struct registers *registers = &walk->thread.registers;
	lane->pc = registers->pc;
	lane->sp = registers->values[walk->thread.arch->sp];
	lane->fp = registers->values[walk->thread.arch->fp];
	lane->next_frame = walk->frames + walk->frame_count;
	return !lane->stop;
}

/* Hands the lane's frame to the general walk. Should that need a register which the lane did not
 * track, as it does in a lazy binder's frame, the whole stack is walked again. */
static bool step_generally(struct lane *lane)
{
	struct walk *walk = lane->walk;
	struct thread *thread = &walk->thread;
	walk->frame_count = (uint32_t)(lane->next_frame - walk->frames);
	thread->lacked_register = false;
	thread->registers.known = 0;
	thread->registers.pc = lane->pc;
	thread_set(thread, thread->arch->sp, lane->sp);
	thread_set(thread, thread->arch->fp, lane->fp);

	bool goes_on = walk_generally(lane);
	if (!thread->lacked_register)
		return goes_on;

	walk_start(walk, lane->sample, walk->frames, walk->frame_limit);
	lane->stop = walk_to_end(walk);
	lane->next_frame = walk->frames + walk->frame_count;
	return false;
}

static ALWAYS_INLINE void record(struct lane *lane, const struct memo *memo)
{
	*lane->next_frame++ =
		(struct stack_frame){lane->pc, (uint32_t)memo->mapping, FOUND_BY_CFI, true};
}

static bool step_rarely(struct lane *lane, const struct memo *memo)
{
	if (memo->shortcut.kind != SHORTCUT_OUTERMOST || lane->next_frame == lane->frames_end)
		return step_generally(lane);
	record(lane, memo);
	lane->stop = STOP_END_OF_STACK;
	return false;
}

/* False if the stack has ended. */
static ALWAYS_INLINE bool step(struct lane *lane, const struct memo *memo)
{
	const struct rule_shortcut shortcut = memo->shortcut;
	uint64_t base = shortcut.kind == SHORTCUT_FROM_FP ? lane->fp : lane->sp;
	uint64_t cfa = (base + shortcut.cfa_offset) & lane->word_mask;
	uint64_t pc_at = cfa - shortcut.return_depth - lane->stack_addr;
	uint64_t fp_at = shortcut.fp_depth ? cfa - shortcut.fp_depth - lane->stack_addr : pc_at;
	if (UNLIKELY(shortcut.kind != SHORTCUT_FROM_SP && shortcut.kind != SHORTCUT_FROM_FP) ||
	    UNLIKELY(cfa <= lane->sp || MAX(pc_at, fp_at) >= lane->load_limit ||
		     lane->next_frame == lane->frames_end))
		return step_rarely(lane, memo);

	uint64_t pc = load_u64(lane->stack + pc_at) & lane->word_mask;
	uint64_t fp = load_u64(lane->stack + fp_at) & lane->word_mask;
	if (shortcut.signed_return)
		pc = strip_signature(pc, lane->walk->thread.signature_mask);
	if (UNLIKELY(pc == 0))
		return step_rarely(lane, memo);

	record(lane, memo);
	lane->pc = pc;
	lane->sp = cfa;
	lane->fp = shortcut.fp_depth ? fp : lane->fp;
	return true;
}

static ALWAYS_INLINE struct memo *memo_slot(const struct lockstep *lockstep,
					    const struct lane *lane)
{
	uint64_t key = lane->pc ^ (uintptr_t)lane->space;
	return &lockstep->memos[key * 0x9e3779b97f4a7c15 >> lockstep->memo_shift];
}

/* Looks up the shortcuts of these lanes, in passes that each prefetch for the next, and steps. */
static void step_unremembered(struct lockstep *lockstep, const struct lane_list *lanes,
			      struct lane_list *going)
{
	struct {
		const struct unwind_part *part;
		struct address_probe probe;
		uint32_t mapping;
		uint32_t row;
	} searches[LANE_COUNT];

	for (size_t i = 0; i < lanes->count; i++) {
		const struct lane *lane = lanes->items[i];
		uint32_t index = searches[i].mapping = code_space_find(lane->space, lane->pc - 1);
		const struct code_mapping *mapping =
			index == NO_MAPPING ? NULL : &lane->space->mappings[index];
		searches[i].part = mapping && mapping->kind == MAPPING_READY ? mapping->part : NULL;
		if (searches[i].part)
			searches[i].probe = address_map_begin(&mapping->part->map,
							      lane->pc - 1 - mapping->bias);
	}
	for (size_t i = 0; i < lanes->count; i++)
		if (searches[i].part)
			address_map_advance(&searches[i].part->map, searches[i].probe);
	for (size_t i = 0; i < lanes->count; i++) {
		if (searches[i].part) {
			searches[i].row =
				address_map_finish(&searches[i].part->map, searches[i].probe);
			table_prefetch(&searches[i].part->rows, searches[i].row);
		}
	}
	for (size_t i = 0; i < lanes->count; i++) {
		const struct unwind_part *part = searches[i].part;
		struct lane *lane = lanes->items[i];
		struct memo memo = {lane->pc, lane->space, .mapping = searches[i].mapping};
		if (part) {
			memo.shortcut =
				part->shortcuts[unwind_part_row_rule(part, searches[i].row)];
			*memo_slot(lockstep, lane) = memo;
		}
		if (step(lane, &memo))
			going->items[going->count++] = lane;
	}
}

/* Takes each lane one frame further, and drops those that have ended. */
static void step_all(struct lockstep *lockstep, struct lane_list *going)
{
	struct lane_list unremembered;
	size_t missed = 0;
	size_t kept = 0;
	for (size_t i = 0, count = going->count; i < count; i++) {
		struct lane *lane = going->items[i];
		const struct memo *memo = memo_slot(lockstep, lane);
		if (UNLIKELY(memo->pc != lane->pc || memo->space != lane->space))
			unremembered.items[missed++] = lane;
		else if (LIKELY(step(lane, memo)))
			going->items[kept++] = lane;
	}
	going->count = kept;
	unremembered.count = missed;
	if (missed)
		step_unremembered(lockstep, &unremembered, going);
}

/* The spare line keeps the lanes' newest frames out of each other's cache sets. */
static size_t lane_stride(uint32_t frame_limit)
{
	return frame_limit + CACHE_LINE / sizeof(struct stack_frame);
}

/* False if the stack has ended already. */
static bool start_lane(struct lockstep *lockstep, size_t index, const struct sample *sample)
{
	const struct memory *memory = &sample->memory;
	struct stack_frame *frames = lockstep->frames + index * lane_stride(lockstep->frame_limit);
	uint64_t word_mask = arch_wrap(sample->space->arch, UINT64_MAX);
	bool loadable = memory->stack.size >= 8 && memory->stack_addr <= word_mask &&
			memory->stack.size <= word_mask - memory->stack_addr;

	struct lane *lane = &lockstep->lanes[index];
	lane->space = sample->space;
	lane->stack = memory->stack.data;
	lane->stack_addr = memory->stack_addr;
	lane->load_limit = loadable ? memory->stack.size - 7 : 0;
	lane->word_mask = word_mask;
	lane->frames_end = frames + lockstep->frame_limit;
	lane->walk = &lockstep->walks[index];
	lane->sample = sample;
	walk_start(lane->walk, sample, frames, lockstep->frame_limit);
	return walk_generally(lane);
}

static void prefetch_samples(const struct sample *samples, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		for (size_t at = 0; at < 3 * CACHE_LINE; at += CACHE_LINE) {
			PREFETCH((const uint8_t *)samples[i].registers + at);
			if (at < samples[i].memory.stack.size)
				PREFETCH(samples[i].memory.stack.data + at);
		}
	}
}

static bool walk_group(struct lockstep *lockstep, const struct stack_batch *batch, size_t first,
		       size_t count)
{
	struct lane_list going = {0};
	for (size_t i = 0; i < count; i++)
		if (start_lane(lockstep, i, &batch->samples[first + i]))
			going.items[going.count++] = &lockstep->lanes[i];
	while (going.count)
		step_all(lockstep, &going);

	size_t next = first + count;
	prefetch_samples(batch->samples + next, MIN(batch->sample_count - next, LANE_COUNT));
	for (size_t i = 0; i < count; i++) {
		const struct lane *lane = &lockstep->lanes[i];
		const struct stack_frame *frames = lane->walk->frames;
		struct walked_stack stack = {frames, (uint32_t)(lane->next_frame - frames),
					     lane->stop};
		if (!batch->sink(batch->context, first + i, &stack))
			return false;
	}
	return true;
}

bool lockstep_walk(const struct stack_batch *batch, struct arena *scratch)
{
	size_t count = batch->sample_count;
	if (count == 0)
		return true;

	struct lockstep *lockstep = arena_alloc(scratch, sizeof(*lockstep));
	if (!lockstep)
		return false;
	unsigned memo_bits = MIN(bit_width(count * MEMO_SLOTS_PER_SAMPLE - 1), MAX_MEMO_BITS);
	lockstep->memo_shift = 64 - memo_bits;
	lockstep->memos = arena_calloc(scratch, (size_t)1 << memo_bits, sizeof(struct memo));
	lockstep->frame_limit = batch->frame_limit;
	size_t lane_count = MIN(MIN(count, LANE_COUNT), MAX_FRAME_LIMIT / batch->frame_limit);
	lockstep->frames = arena_array(scratch, lane_count * lane_stride(batch->frame_limit),
				       sizeof(struct stack_frame));

	bool ok = lockstep->memos && lockstep->frames;
	for (size_t first = 0; ok && first < count; first += lane_count)
		ok = walk_group(lockstep, batch, first, MIN(count - first, lane_count));
	return ok;
}
