#include "unwind/lockstep.h"

/* Enough that a round over the lanes outlasts a load from main memory. */
#define LANE_COUNT 32
/* With fewer lanes going than this, each also fetches the lines beyond its next frame. */
#define FEW_LANES 12
#define LINES_AHEAD 6
#define MEMO_SLOTS_PER_SAMPLE 16
#define MAX_MEMO_BITS 11
#define LASTING_MEMO_BITS 13

/* What an address of code leads to: its mapping, and its shortcut laid out for the fewest
 * instructions. One that gives no caller has zeros, which lead nowhere. */
struct memo_slot {
	uint64_t lookup_addr;
	uint64_t space_key; /* 0 in an empty slot */
	uint32_t mapping;
	uint16_t cfa_offset;
	uint16_t return_depth;
	uint16_t fp_depth; /* `return_depth` unless `saves_fp`, and so as safe to load from */
	int8_t is_from_fp; /* these two are masks for choose() */
	int8_t saves_fp;
	bool signed_return;
	bool is_outermost;
	uint16_t last_caller; /* the slot that came next the last time, and likely will again */
};

struct shortcut_memo {
	struct memo_slot slots[1 << LASTING_MEMO_BITS];
};

/* A stack in progress. A step takes two rounds: one plans it and prefetches, the next arrives. */
struct lane {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
	uint64_t is_caller; /* 1 unless the frame that it arrives at next is the first */

	/* Where the planned step leads. Planning moves `sp` there already. */
	const void *next_pc;
	const void *next_fp;
	int8_t next_saves_fp;
	bool next_is_signed;

	bool has_walk; /* its walk has been started, and lags behind */
	enum symd_stop stop;
	const struct code_space *space;
	uint64_t space_key;
	const uint8_t *stack;
	uint64_t stack_addr;
	uint64_t load_limit; /* 8 bytes can be loaded at every offset below this */
	uint64_t word_mask;
	uint64_t signature_mask;
	struct indexed_frame *frames;
	struct indexed_frame *next_frame;
	struct indexed_frame *frames_end;
	const struct code_sample *sample;
	struct walk walk;
};

struct lockstep {
	struct memo_slot *memos;
	uint64_t memo_mask;
	bool memo_lasts;
	struct lane *lanes;
};

struct lane_list {
	size_t count;
	struct lane *items[LANE_COUNT];
};

/* Without a branch: which way a rule goes is nothing that a predictor could learn. */
static ALWAYS_INLINE uint64_t choose(int64_t mask, uint64_t if_ones, uint64_t if_zeros)
{
	return if_zeros ^ ((if_ones ^ if_zeros) & (uint64_t)mask);
}

/* Any other frame of a lane was found by CFI. */
static ALWAYS_INLINE bool is_at_first_frame(const struct lane *lane)
{
	return lane->next_frame == lane->frames;
}

static ALWAYS_INLINE uint64_t lookup_addr_of(const struct lane *lane)
{
	return lane->pc - lane->is_caller;
}

/* Puts the lane at a frame, with a plan to stay there. */
static void stand_at(struct lane *lane, uint64_t pc, uint64_t sp, uint64_t fp)
{
	lane->pc = pc;
	lane->sp = sp;
	lane->fp = fp;
	lane->is_caller = !is_at_first_frame(lane);
	lane->next_pc = &lane->pc;
	lane->next_fp = &lane->fp;
	lane->next_saves_fp = 0;
	lane->next_is_signed = false;
}

static void place(struct lane *lane, const struct symd_registers *registers)
{
	const struct arch *arch = lane->space->arch;
	stand_at(lane, registers->pc, registers->values[arch->sp], registers->values[arch->fp]);
}

static ALWAYS_INLINE bool suits_a_lane(const struct arch *arch,
				       const struct symd_registers *registers)
{
	uint64_t needed = REGISTER_BIT(arch->sp) | REGISTER_BIT(arch->fp);
	if ((registers->known & needed) != needed || registers->pc == 0)
		return false;
	uint64_t all = registers->pc | registers->values[arch->sp] | registers->values[arch->fp];
	return arch_wrap(arch, all) == all;
}

/* ---- Handing over to the general walk ---- */

static void start_walk(struct lane *lane)
{
	walk_start(&lane->walk, lane->sample, lane->frames,
		   (uint32_t)(lane->frames_end - lane->frames));
	lane->has_walk = true;
}

static void catch_up(struct walk *walk, const struct lane *lane)
{
	struct thread *thread = &walk->thread;
	walk->frame_count = (uint32_t)(lane->next_frame - lane->frames);
	walk->found_by = SYMD_BY_CFI;
	thread->lacked_register = false;
	thread->registers.known = 0;
	thread->registers.pc = lane->pc;
	thread_set(thread, thread->arch->sp, lane->sp);
	thread_set(thread, thread->arch->fp, lane->fp);
}

/* Runs the general walk from the lane's frame until the lane can take over again. Should it need a
 * register that the lane did not track, as in a lazy binder's frame, the whole stack is walked
 * again. False if the stack has ended. */
static bool step_generally(struct lane *lane)
{
	struct walk *walk = &lane->walk;
	const struct thread *thread = &walk->thread;
	bool has_all_registers = is_at_first_frame(lane);
	if (!lane->has_walk)
		start_walk(lane);
	if (!has_all_registers)
		catch_up(walk, lane);

	do
		lane->stop = walk_frame(walk);
	while (!lane->stop &&
	       (walk->found_by != SYMD_BY_CFI || !suits_a_lane(thread->arch, &thread->registers)));

	if (thread->lacked_register && !has_all_registers) {
		start_walk(lane);
		lane->stop = walk_to_end(walk);
	}
	lane->next_frame = lane->frames + walk->frame_count;
	place(lane, &thread->registers);
	return !lane->stop;
}

/* ---- Stepping. Each of these returns false if the stack has ended. ---- */

/* As if it were a caller. A stack's first frame is put right at the end. */
static ALWAYS_INLINE struct indexed_frame frame_of(uint64_t pc, const struct memo_slot *memo)
{
	return (struct indexed_frame){.pc = pc,
				      .mapping = memo->mapping,
				      .found_by = SYMD_BY_CFI,
				      .is_return_address = true};
}

/* A caller's stack pointer, and where in the copy of the stack its other registers are. */
struct caller_place {
	uint64_t sp;
	uint64_t pc_at;
	uint64_t fp_at;
};

/* False unless the shortcut leads upwards, and stays within the copy. */
static ALWAYS_INLINE bool locate_caller(const struct lane *lane, uint64_t sp, uint64_t fp,
					const struct memo_slot *memo, struct caller_place *ret)
{
	ret->sp = choose(memo->is_from_fp, fp, sp) + memo->cfa_offset;
	ret->pc_at = ret->sp - lane->stack_addr - memo->return_depth;
	ret->fp_at = ret->sp - lane->stack_addr - memo->fp_depth;
	return ret->sp > sp && ret->sp <= lane->word_mask && ret->pc_at < lane->load_limit &&
	       ret->fp_at < lane->load_limit;
}

static bool plan_rarely(struct lane *lane, const struct memo_slot *memo)
{
	if (!memo->is_outermost || lane->next_frame == lane->frames_end)
		return step_generally(lane);
	*lane->next_frame++ = frame_of(lane->pc, memo);
	lane->stop = SYMD_END_OF_STACK;
	return false;
}

/* Records the lane's frame, and works out where its caller's registers are. */
static ALWAYS_INLINE bool plan(struct lane *lane, const struct memo_slot *memo)
{
	struct caller_place caller;
	if (UNLIKELY(!locate_caller(lane, lane->sp, lane->fp, memo, &caller) ||
		     lane->next_frame == lane->frames_end))
		return plan_rarely(lane, memo);

	const uint8_t *pc_slot = lane->stack + caller.pc_at;
	const uint8_t *fp_slot = lane->stack + caller.fp_at;
	PREFETCH(pc_slot);
	PREFETCH(fp_slot);
	lane->next_pc = pc_slot;
	lane->next_fp = fp_slot;
	lane->next_saves_fp = memo->saves_fp;
	lane->next_is_signed = memo->signed_return;
	lane->sp = caller.sp;
	lane->is_caller = 1;
	*lane->next_frame++ = frame_of(lane->pc, memo);
	return true;
}

static ALWAYS_INLINE bool arrive(struct lane *lane)
{
	uint64_t pc = load_u64(lane->next_pc) & lane->word_mask;
	if (UNLIKELY(lane->next_is_signed))
		pc = strip_signature(pc, lane->signature_mask);
	if (UNLIKELY(pc == 0)) {
		lane->stop = SYMD_END_OF_STACK;
		return false;
	}
	lane->pc = pc;
	lane->fp = choose(lane->next_saves_fp, load_u64(lane->next_fp) & lane->word_mask, lane->fp);
	return true;
}

/* ---- Rounds ---- */

static ALWAYS_INLINE struct memo_slot *slot_of(const struct lockstep *lockstep, uint64_t space_key,
					       uint64_t lookup_addr)
{
	/* Every step waits for this, and the low bits of code addresses are well mixed already. */
	return &lockstep->memos[((lookup_addr + space_key) ^ lookup_addr >> 9) &
				lockstep->memo_mask];
}

static ALWAYS_INLINE bool slot_is_for(const struct memo_slot *memo, const struct lane *lane,
				      uint64_t lookup_addr)
{
	return memo->lookup_addr == lookup_addr && memo->space_key == lane->space_key;
}

struct rule_search {
	const struct unwind_part *part; /* NULL if the lane's code has none at hand */
	struct address_probe probe;
	uint32_t mapping;
	uint32_t row;
};

static struct rule_search begin_search(const struct lane *lane)
{
	uint64_t addr = lookup_addr_of(lane);
	struct rule_search search = {.mapping = code_space_find(lane->space, addr)};
	const struct code_mapping *mapping =
		search.mapping == NO_MAPPING ? NULL : &lane->space->mappings[search.mapping];
	if (mapping && mapping->kind == MAPPING_READY) {
		search.part = mapping->part;
		search.probe = address_map_begin(&search.part->map, addr - mapping->bias);
	}
	return search;
}

static void fill_slot(struct memo_slot *memo, struct rule_shortcut shortcut)
{
	memo->is_outermost = shortcut.kind == SHORTCUT_OUTERMOST;
	if (shortcut.kind != SHORTCUT_FROM_SP && shortcut.kind != SHORTCUT_FROM_FP)
		return;
	memo->cfa_offset = shortcut.cfa_offset;
	memo->return_depth = shortcut.return_depth;
	memo->fp_depth = shortcut.fp_depth ? shortcut.fp_depth : shortcut.return_depth;
	memo->is_from_fp = shortcut.kind == SHORTCUT_FROM_FP ? -1 : 0;
	memo->saves_fp = shortcut.fp_depth ? -1 : 0;
	memo->signed_return = shortcut.signed_return;
}

/* Looks up the shortcuts of these lanes, in passes that each prefetch for the next, and plans. */
static void plan_unremembered(const struct lockstep *lockstep, const struct lane_list *lanes,
			      struct lane_list *going)
{
	struct rule_search searches[LANE_COUNT];
	const struct rule_search *end = searches + lanes->count;
	for (size_t i = 0; i < lanes->count; i++)
		searches[i] = begin_search(lanes->items[i]);
	for (const struct rule_search *search = searches; search < end; search++)
		if (search->part)
			address_map_advance(&search->part->map, search->probe);
	for (struct rule_search *search = searches; search < end; search++) {
		if (search->part) {
			search->row = address_map_finish(&search->part->map, search->probe);
			table_prefetch(&search->part->rows, search->row);
		}
	}

	for (size_t i = 0; i < lanes->count; i++) {
		const struct unwind_part *part = searches[i].part;
		struct lane *lane = lanes->items[i];
		struct memo_slot memo = {.lookup_addr = lookup_addr_of(lane),
					 .space_key = lane->space_key,
					 .mapping = searches[i].mapping};
		if (part) {
			fill_slot(&memo,
				  part->shortcuts[unwind_part_row_rule(part, searches[i].row)]);
			*slot_of(lockstep, memo.space_key, memo.lookup_addr) = memo;
		}
		if (plan(lane, &memo))
			going->items[going->count++] = lane;
	}
}

/* Takes each lane one frame further, and drops those that have ended. */
static __attribute__((noinline)) void run_round(const struct lockstep *shared,
						struct lane_list *going)
{
	const struct lockstep lockstep = *shared;
	struct lane_list unremembered;
	size_t missed = 0;
	size_t kept = 0;
	for (size_t i = 0, count = going->count; i < count; i++) {
		struct lane *lane = going->items[i];
		if (!arrive(lane))
			continue;
		const struct memo_slot *memo =
			slot_of(&lockstep, lane->space_key, lookup_addr_of(lane));
		if (UNLIKELY(!slot_is_for(memo, lane, lookup_addr_of(lane))))
			unremembered.items[missed++] = lane;
		else if (LIKELY(plan(lane, memo)))
			going->items[kept++] = lane;
	}
	going->count = kept;
	unremembered.count = missed;
	if (missed)
		plan_unremembered(shared, &unremembered, going);
}

/* A lane on its own has no others to take turns with. This takes its steps for as long as they are
 * common and remembered, without going through the lane, and leaves the next one to a round. */
static __attribute__((noinline)) bool sprint(const struct lockstep *shared, struct lane *lane)
{
	if (!arrive(lane))
		return false;

	const struct lockstep lockstep = *shared;
	uint64_t pc = lane->pc, sp = lane->sp, fp = lane->fp, lookup_addr = lookup_addr_of(lane);
	struct indexed_frame *frame = lane->next_frame;
	struct memo_slot *memo = slot_of(&lockstep, lane->space_key, lookup_addr);
	while (frame < lane->frames_end) {
		PREFETCH(&lockstep.memos[memo->last_caller]);
		struct caller_place caller;
		if (!slot_is_for(memo, lane, lookup_addr) ||
		    !locate_caller(lane, sp, fp, memo, &caller))
			break;
		uint64_t next_pc = load_u64(lane->stack + caller.pc_at) & lane->word_mask;
		if (UNLIKELY(memo->signed_return))
			next_pc = strip_signature(next_pc, lane->signature_mask);
		if (next_pc == 0)
			break;

		fp = choose(memo->saves_fp, load_u64(lane->stack + caller.fp_at) & lane->word_mask,
			    fp);
		sp = caller.sp;
		*frame++ = frame_of(pc, memo);
		pc = next_pc;
		lookup_addr = pc - 1;
		struct memo_slot *next = slot_of(&lockstep, lane->space_key, lookup_addr);
		memo->last_caller = (uint16_t)(next - lockstep.memos);
		memo = next;
	}
	lane->next_frame = frame;
	stand_at(lane, pc, sp, fp);
	bool is_at_end = slot_is_for(memo, lane, lookup_addr) && memo->is_outermost;
	return !is_at_end || plan_rarely(lane, memo);
}

/* The last few stacks have too few others to hide their cache misses behind. */
static void fetch_ahead(const struct lane_list *going)
{
	for (size_t i = 0; i < going->count; i++) {
		const struct lane *lane = going->items[i];
		uint64_t at = lane->sp - lane->stack_addr;
		for (size_t line = 0; line < LINES_AHEAD && at < lane->load_limit;
		     line++, at += CACHE_LINE)
			PREFETCH(lane->stack + at);
	}
}

static bool start_lane(const struct lockstep *lockstep, struct lane *lane,
		       const struct code_sample *sample)
{
	const struct symd_memory *memory = &sample->memory;
	const struct arch *arch = sample->space->arch;
	uint64_t word_mask = arch_wrap(arch, UINT64_MAX);
	bool loadable = memory->stack_size >= 8 && memory->stack_addr <= word_mask &&
			memory->stack_size <= word_mask - memory->stack_addr;

	lane->has_walk = false;
	lane->space = sample->space;
	lane->space_key = lockstep->memo_lasts ? sample->space->serial * 0x9e3779b97f4a7c15
					       : (uintptr_t)sample->space;
	lane->stack = memory->stack;
	lane->stack_addr = memory->stack_addr;
	lane->load_limit = loadable ? memory->stack_size - 7 : 0;
	lane->word_mask = word_mask;
	lane->signature_mask = sample_signature_mask(sample);
	lane->next_frame = lane->frames;
	lane->sample = sample;
	if (!suits_a_lane(arch, sample->registers))
		return step_generally(lane);
	place(lane, sample->registers);
	return true;
}

static bool walk_group(struct lockstep *lockstep, const struct stack_batch *batch, size_t first,
		       size_t count)
{
	const struct code_sample *samples = batch->samples + first;
	for (size_t i = 0; i < count; i++) {
		PREFETCH(samples[i].registers);
		PREFETCH(&samples[i].registers->values[samples[i].space->arch->sp]);
	}

	struct lane_list going;
	going.count = 0;
	for (size_t i = 0; i < count; i++)
		if (start_lane(lockstep, &lockstep->lanes[i], &samples[i]))
			going.items[going.count++] = &lockstep->lanes[i];
	while (going.count) {
		if (going.count == 1 && !sprint(lockstep, going.items[0]))
			break;
		run_round(lockstep, &going);
		if (going.count < FEW_LANES && count > 1)
			fetch_ahead(&going);
	}

	for (size_t i = 0; i < count; i++) {
		const struct lane *lane = &lockstep->lanes[i];
		lane->frames[0].found_by = SYMD_BY_REGISTERS;
		lane->frames[0].is_return_address = false;
		struct walked_stack stack = {
			lane->frames, (uint32_t)(lane->next_frame - lane->frames), lane->stop};
		if (!batch->sink(batch->context, first + i, &stack))
			return false;
	}
	return true;
}

static bool give_frames(struct lane *lanes, size_t count, uint32_t frame_limit,
			struct arena *scratch)
{
	/* The spare line keeps the lanes' newest frames out of each other's cache sets. */
	size_t stride = frame_limit + CACHE_LINE / sizeof(struct indexed_frame);
	struct indexed_frame *frames = arena_alloc(scratch, count * stride * sizeof(*frames));
	for (size_t i = 0; frames && i < count; i++) {
		lanes[i].frames = frames + i * stride;
		lanes[i].frames_end = lanes[i].frames + frame_limit;
	}
	return frames;
}

struct shortcut_memo *shortcut_memo_new(void)
{
	/* So that no slot straddles two cache lines. */
	struct shortcut_memo *memo = aligned_alloc(CACHE_LINE, sizeof(*memo));
	return memo ? memset(memo, 0, sizeof(*memo)) : NULL;
}

bool lockstep_walk(const struct stack_batch *batch, struct arena *scratch)
{
	size_t count = batch->sample_count;
	if (count == 0)
		return true;

	size_t lane_count = MIN(MIN(count, LANE_COUNT), MAX_FRAME_LIMIT / batch->frame_limit);
	unsigned memo_bits =
		batch->memo ? LASTING_MEMO_BITS
			    : MIN(bit_width(count * MEMO_SLOTS_PER_SAMPLE - 1), MAX_MEMO_BITS);
	struct lockstep lockstep = {
		.memos = batch->memo ? batch->memo->slots
				     : arena_calloc(scratch, (size_t)1 << memo_bits,
						    sizeof(struct memo_slot)),
		.memo_mask = ((uint64_t)1 << memo_bits) - 1,
		.memo_lasts = batch->memo != NULL,
		.lanes = arena_array(scratch, lane_count, sizeof(struct lane)),
	};
	bool ok = lockstep.memos && lockstep.lanes &&
		  give_frames(lockstep.lanes, lane_count, batch->frame_limit, scratch);
	for (size_t first = 0; ok && first < count; first += lane_count)
		ok = walk_group(&lockstep, batch, first, MIN(count - first, lane_count));
	return ok;
}
