#include "unwind/lockstep.h"

/* Enough that a round over the lanes outlasts a load from main memory. */
#define LANE_COUNT 32
/* With fewer lanes going than this, each also fetches the lines beyond its next frame. */
#define FEW_LANES 12
#define LINES_AHEAD 6
#define MEMO_SLOTS_PER_SAMPLE 16
#define MAX_MEMO_BITS 11

/* What an address of code leads to. */
struct memo {
	uint64_t lookup_addr;
	const struct code_space *space; /* NULL in an empty slot */
	struct rule_shortcut shortcut;
	uint64_t mapping;
};

/* A stack in progress. A step takes two rounds: one plans it and prefetches, the next arrives. */
struct lane {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;

	/* Where the planned step leads. */
	const void *next_pc;
	const void *next_fp;
	uint64_t next_sp;
	bool next_is_signed;

	bool has_walk; /* its walk has been started, and lags behind */
	enum symd_stop stop;
	const struct code_space *space;
	const uint8_t *stack;
	uint64_t stack_addr;
	uint64_t load_limit; /* 8 bytes can be loaded at every offset below this */
	uint64_t word_mask;
	uint64_t signature_mask;
	struct indexed_frame *frames;
	struct indexed_frame *next_frame;
	struct indexed_frame *frames_end;
	struct walk *walk;
	const struct code_sample *sample;
};

struct lockstep {
	struct memo *memos;
	unsigned memo_shift;
	struct lane *lanes;
};

struct lane_list {
	size_t count;
	struct lane *items[LANE_COUNT];
};

/* Without a branch: which way a rule goes is nothing that a predictor could learn. */
static ALWAYS_INLINE uint64_t choose(bool condition, uint64_t if_true, uint64_t if_false)
{
	return if_false ^ ((if_true ^ if_false) & (0 - (uint64_t)condition));
}

/* Any other frame of a lane was found by CFI. */
static ALWAYS_INLINE bool is_at_first_frame(const struct lane *lane)
{
	return lane->next_frame == lane->frames;
}

static ALWAYS_INLINE uint64_t lookup_addr_of(const struct lane *lane)
{
	return lane->pc - !is_at_first_frame(lane);
}

/* Puts the lane at a frame, with a plan to stay there. */
static void place(struct lane *lane, const struct symd_registers *registers)
{
	const struct arch *arch = lane->space->arch;
	lane->pc = registers->pc;
	lane->sp = lane->next_sp = registers->values[arch->sp];
	lane->fp = registers->values[arch->fp];
	lane->next_pc = &lane->pc;
	lane->next_fp = &lane->fp;
	lane->next_is_signed = false;
}

static bool suits_a_lane(const struct arch *arch, const struct symd_registers *registers)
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
	walk_start(lane->walk, lane->sample, lane->frames,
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
	struct walk *walk = lane->walk;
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

static ALWAYS_INLINE void record(struct lane *lane, const struct memo *memo)
{
	bool is_caller = !is_at_first_frame(lane);
	*lane->next_frame++ =
		(struct indexed_frame){lane->pc, (uint32_t)memo->mapping,
				       is_caller ? SYMD_BY_CFI : SYMD_BY_REGISTERS, is_caller};
}

static bool plan_rarely(struct lane *lane, const struct memo *memo)
{
	if (memo->shortcut.kind != SHORTCUT_OUTERMOST || lane->next_frame == lane->frames_end)
		return step_generally(lane);
	record(lane, memo);
	lane->stop = SYMD_END_OF_STACK;
	return false;
}

/* Records the lane's frame, and works out where its caller's registers are. */
static ALWAYS_INLINE bool plan(struct lane *lane, const struct memo *memo)
{
	const struct rule_shortcut shortcut = memo->shortcut;
	uint64_t base = choose(shortcut.kind == SHORTCUT_FROM_FP, lane->fp, lane->sp);
	uint64_t cfa = (base + shortcut.cfa_offset) & lane->word_mask;
	uint64_t pc_at = cfa - shortcut.return_depth - lane->stack_addr;
	uint64_t fp_at =
		choose(shortcut.fp_depth, cfa - shortcut.fp_depth - lane->stack_addr, pc_at);
	if (UNLIKELY((shortcut.kind != SHORTCUT_FROM_SP && shortcut.kind != SHORTCUT_FROM_FP) ||
		     cfa <= lane->sp || pc_at >= lane->load_limit || fp_at >= lane->load_limit ||
		     lane->next_frame == lane->frames_end))
		return plan_rarely(lane, memo);

	record(lane, memo);
	const void *fp_sources[] = {&lane->fp, lane->stack + fp_at};
	lane->next_pc = lane->stack + pc_at;
	lane->next_fp = fp_sources[shortcut.fp_depth != 0];
	lane->next_sp = cfa;
	lane->next_is_signed = shortcut.signed_return;
	PREFETCH(lane->next_pc);
	PREFETCH(lane->next_fp);
	return true;
}

static ALWAYS_INLINE bool arrive(struct lane *lane)
{
	uint64_t pc = load_u64(lane->next_pc) & lane->word_mask;
	if (lane->next_is_signed)
		pc = strip_signature(pc, lane->signature_mask);
	if (UNLIKELY(pc == 0)) {
		lane->stop = SYMD_END_OF_STACK;
		return false;
	}
	lane->pc = pc;
	lane->sp = lane->next_sp;
	lane->fp = load_u64(lane->next_fp) & lane->word_mask;
	return true;
}

/* ---- Rounds ---- */

static ALWAYS_INLINE struct memo *memo_slot(const struct lockstep *lockstep,
					    const struct lane *lane)
{
	uint64_t key = lookup_addr_of(lane) ^ (uintptr_t)lane->space;
	return &lockstep->memos[key * 0x9e3779b97f4a7c15 >> lockstep->memo_shift];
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

/* Looks up the shortcuts of these lanes, in passes that each prefetch for the next, and plans. */
static void plan_unremembered(struct lockstep *lockstep, const struct lane_list *lanes,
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
		struct memo memo = {lookup_addr_of(lane), lane->space,
				    .mapping = searches[i].mapping};
		if (part) {
			memo.shortcut =
				part->shortcuts[unwind_part_row_rule(part, searches[i].row)];
			*memo_slot(lockstep, lane) = memo;
		}
		if (plan(lane, &memo))
			going->items[going->count++] = lane;
	}
}

/* Takes each lane one frame further, and drops those that have ended. */
static void run_round(struct lockstep *lockstep, struct lane_list *going)
{
	struct lane_list unremembered;
	size_t missed = 0;
	size_t kept = 0;
	for (size_t i = 0, count = going->count; i < count; i++) {
		struct lane *lane = going->items[i];
		if (!arrive(lane))
			continue;
		const struct memo *memo = memo_slot(lockstep, lane);
		if (UNLIKELY(memo->lookup_addr != lookup_addr_of(lane) ||
			     memo->space != lane->space))
			unremembered.items[missed++] = lane;
		else if (LIKELY(plan(lane, memo)))
			going->items[kept++] = lane;
	}
	going->count = kept;
	unremembered.count = missed;
	if (missed)
		plan_unremembered(lockstep, &unremembered, going);
}

/* The last few stacks have too few others to hide their cache misses behind. */
static void fetch_ahead(const struct lane_list *going)
{
	for (size_t i = 0; i < going->count; i++) {
		const struct lane *lane = going->items[i];
		uint64_t at = lane->next_sp - lane->stack_addr;
		for (size_t line = 0; line < LINES_AHEAD && at < lane->load_limit;
		     line++, at += CACHE_LINE)
			PREFETCH(lane->stack + at);
	}
}

static bool start_lane(struct lane *lane, const struct code_sample *sample)
{
	const struct symd_memory *memory = &sample->memory;
	const struct arch *arch = sample->space->arch;
	uint64_t word_mask = arch_wrap(arch, UINT64_MAX);
	bool loadable = memory->stack_size >= 8 && memory->stack_addr <= word_mask &&
			memory->stack_size <= word_mask - memory->stack_addr;

	lane->has_walk = false;
	lane->space = sample->space;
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
		if (start_lane(&lockstep->lanes[i], &samples[i]))
			going.items[going.count++] = &lockstep->lanes[i];
	while (going.count) {
		run_round(lockstep, &going);
		if (going.count < FEW_LANES)
			fetch_ahead(&going);
	}

	for (size_t i = 0; i < count; i++) {
		const struct lane *lane = &lockstep->lanes[i];
		struct walked_stack stack = {
			lane->frames, (uint32_t)(lane->next_frame - lane->frames), lane->stop};
		if (!batch->sink(batch->context, first + i, &stack))
			return false;
	}
	return true;
}

static struct lane *make_lanes(size_t count, uint32_t frame_limit, struct arena *scratch)
{
	/* The spare line keeps the lanes' newest frames out of each other's cache sets. */
	size_t stride = frame_limit + CACHE_LINE / sizeof(struct indexed_frame);
	struct lane *lanes = arena_array(scratch, count, sizeof(*lanes));
	struct walk *walks = arena_array(scratch, count, sizeof(*walks));
	struct indexed_frame *frames = arena_array(scratch, count * stride, sizeof(*frames));
	if (!lanes || !walks || !frames)
		return NULL;

	for (size_t i = 0; i < count; i++) {
		lanes[i].walk = &walks[i];
		lanes[i].frames = frames + i * stride;
		lanes[i].frames_end = lanes[i].frames + frame_limit;
	}
	return lanes;
}

bool lockstep_walk(const struct stack_batch *batch, struct arena *scratch)
{
	size_t count = batch->sample_count;
	if (count == 0)
		return true;

	size_t lane_count = MIN(MIN(count, LANE_COUNT), MAX_FRAME_LIMIT / batch->frame_limit);
	unsigned memo_bits = MIN(bit_width(count * MEMO_SLOTS_PER_SAMPLE - 1), MAX_MEMO_BITS);
	struct lockstep lockstep = {
		.memos = arena_calloc(scratch, (size_t)1 << memo_bits, sizeof(struct memo)),
		.memo_shift = 64 - memo_bits,
		.lanes = make_lanes(lane_count, batch->frame_limit, scratch),
	};
	bool ok = lockstep.memos && lockstep.lanes;
	for (size_t first = 0; ok && first < count; first += lane_count)
		ok = walk_group(&lockstep, batch, first, MIN(count - first, lane_count));
	return ok;
}
