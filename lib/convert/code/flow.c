#include "convert/code/flow.h"

/* These keep time and memory linear. Compiled code takes about two steps for each instruction. */
#define STEPS_PER_INSTRUCTION 32
#define MAX_STATES (256 * KIB)

bool flow_is_exhausted(const struct flow *flow)
{
	return flow->steps_left == 0 || flow->states.count >= MAX_STATES;
}

uint32_t flow_intern(struct flow *flow, const struct frame_state *state)
{
	if (state->is_outermost)
		return STATE_OUTERMOST;
	if (flow->states.count >= MAX_STATES)
		return STATE_LOST;
	uint32_t number = intern_record(&flow->states, state, sizeof(*state));
	flow->failed |= flow->states.data.failed;
	return flow->failed ? STATE_LOST : number;
}

bool flow_init(struct flow *flow, struct code_listing *listing)
{
	size_t count = listing->instructions.count;
	*flow = (struct flow){
		.listing = listing,
		.points = calloc(count + 1, sizeof(*flow->points)),
		.reached_by = calloc(count + 1, sizeof(*flow->reached_by)),
		.steps_left = STEPS_PER_INSTRUCTION * (count + KIB),
	};
	const struct frame_state first[] = {
		[STATE_UNREACHED] = {.is_signed = UINT16_MAX},
		[STATE_ENTRY] = frame_state_at_entry(listing),
		[STATE_OUTERMOST] = {.is_outermost = true},
	};
	for (size_t i = 0; i < COUNT_OF(first); i++)
		intern_record(&flow->states, &first[i], sizeof(*first));
	return flow->points && flow->reached_by && !flow->states.data.failed;
}

void flow_clear(struct flow *flow)
{
	free(flow->points);
	free(flow->reached_by);
	free(flow->pending.items);
	free(flow->undo_log.items);
	interner_clear(&flow->states);
}

static const struct insn *instruction_at(const struct flow *flow, uint32_t index)
{
	return &flow->listing->instructions.items[index];
}

static uint32_t intern_reduced(struct flow *flow, struct frame_state state)
{
	frame_state_reduce(flow->listing, &state);
	return flow_intern(flow, &state);
}

static void contradict(struct flow *flow, const struct trace_path *path)
{
	if (!flow->findings.contradicted)
		flow->findings.last_call = path->last_call;
	flow->findings.contradicted = true;
}

static void record(struct flow *flow, const struct trace_path *path)
{
	struct trace_path old = {.index = path->index, .point = flow->points[path->index]};
	flow->failed |= !array_push(&flow->undo_log, old);
	if (old.point.state == STATE_UNREACHED)
		flow->reached_by[path->index] = flow->number;
	flow->points[path->index] = path->point;
}

/* A return or a tail call leaves the stack as the function found it. False if it does not. */
static bool leave(struct flow *flow, const struct trace_path *path)
{
	int32_t depth;
	if (!frame_state_depth(flow->listing, flow_state(flow, path->point.state), &depth))
		return true;
	if (depth)
		contradict(flow, path);
	else
		flow->findings.confirmed = true;
	return depth == 0;
}

/* Merges a path into what is known of its instruction. False if that tells nothing new. */
static bool join(struct flow *flow, struct trace_path *path)
{
	struct trace_point known = flow->points[path->index];
	if (known.state == STATE_UNREACHED)
		return true;
	/* The outermost frame may jump to code that others call. */
	if (path->point.state == STATE_OUTERMOST)
		return false;

	struct frame_state state = *flow_state(flow, known.state);
	const struct frame_state *arriving = flow_state(flow, path->point.state);
	if (frame_states_agree(&state, arriving)) {
		flow->findings.confirmed |= flow->reached_by[path->index] != flow->number;
		flow->findings.loops |= path->index == flow->start;
	} else if (frame_state_has_cfa(&state) && frame_state_has_cfa(arriving)) {
		contradict(flow, path);
	}
	if (known.state == path->point.state || known.state == STATE_OUTERMOST)
		return known.state != path->point.state;

	frame_state_meet(&state, arriving);
	path->point = (struct trace_point){flow_intern(flow, &state), known.prologue};
	return path->point.state != known.state;
}

/* False if the path ends here. */
static bool arrive(struct flow *flow, struct trace_path *path, bool is_start)
{
	if (instruction_at(flow, path->index)->marks & MARK_FUNCTION && !is_start) {
		if (leave(flow, path))
			return false;
		path->point.state = STATE_LOST;
	}
	if (!join(flow, path))
		return false;
	record(flow, path);
	return true;
}

static bool may_begin_function(const struct flow *flow, const struct insn *instruction)
{
	unsigned sp = flow->listing->arch->sp;
	enum operation operation = instruction->operation;
	return operation == OP_PADDING || operation == OP_LABEL || operation == OP_SIGN ||
	       (instruction->stepped == sp && instruction->step < 0) ||
	       (operation == OP_ADD && instruction->first == sp && instruction->operand < 0);
}

/* A call that never returns is followed by other code, which then has a reason of its own to be
 * there. So a call is passed only if nothing else explains the next instruction. Otherwise that
 * waits for its other paths, or for a trial. */
static bool passes_call(const struct flow *flow, const struct trace_path *path)
{
	const struct insn *call = instruction_at(flow, path->index);
	if (call->marks & (MARK_NO_RETURN | MARK_LAST))
		return false;
	unsigned reasons = MARK_FUNCTION | MARK_BOUNDARY;
	if (path->point.state != STATE_OUTERMOST)
		reasons |= MARK_POINTED | MARK_JUMPED;
	return !(call[1].marks & reasons) &&
	       (flow->trusts_calls || !may_begin_function(flow, call + 1));
}

/* The loop moves the stack pointer until it equals another register, which meanwhile gives the CFA.
 * Returns that register, or NO_REGISTER if its value is unknown. */
static unsigned probe_limit(const struct flow *flow, const struct frame_state *state, uint32_t head)
{
	const struct insn *instruction = instruction_at(flow, head);
	while (instruction->operation != OP_COMPARE_SP)
		instruction++;
	return state->values[instruction->first].kind == FACT_CFA ? instruction->first
								  : NO_REGISTER;
}

static void branch(struct flow *flow, const struct trace_path *path)
{
	struct trace_path taken = *path;
	taken.index = instruction_at(flow, path->index)->target;
	if (taken.index != NO_INSTRUCTION)
		flow->failed |= !array_push(&flow->pending, taken);
	else if (instruction_at(flow, path->index)->operation == OP_JUMP)
		leave(flow, path);
}

/* Executes an instruction. False if the next does not follow it. */
static bool execute(struct flow *flow, struct trace_path *path, struct frame_state *state)
{
	const struct insn *instruction = instruction_at(flow, path->index);
	struct trace_findings *findings = &flow->findings;
	unsigned events = frame_state_execute(flow->listing, state, instruction);
	findings->broke_abi |= (events & EVENT_BROKE_ABI) != 0;
	/* Past a call, that is a sign of having run into another function. */
	if (events & EVENT_BROKE_ABI && path->last_call != NO_INSTRUCTION)
		contradict(flow, path);
	findings->is_odd |= (events & EVENT_ODD) != 0;
	if (events & EVENT_CHANGED) {
		int32_t before;
		int32_t after;
		if (frame_state_depth(flow->listing, flow_state(flow, path->point.state),
				      &before) &&
		    before == 0 && (!frame_state_depth(flow->listing, state, &after) || after))
			path->point.prologue = path->index + 1;
		path->point.state = intern_reduced(flow, *state);
	}

	switch (instruction->operation) {
	case OP_CALL:
		findings->calls = true;
		path->last_call = path->index;
		return passes_call(flow, path);
	case OP_BRANCH:
	case OP_JUMP:
		branch(flow, path);
		break;
	case OP_RETURN:
		if (path->point.state == STATE_OUTERMOST)
			contradict(flow, path);
		leave(flow, path);
		break;
	case OP_INVALID:
		findings->broke_abi = true;
		break;
	default:
		break;
	}
	return !instruction_ends_flow(instruction) && !(instruction->marks & MARK_LAST);
}

static bool must_stop(struct flow *flow)
{
	if (flow->steps_left == 0 || flow->failed)
		return true;
	flow->steps_left--;
	return flow->stops_at_contradiction && flow->findings.contradicted;
}

/* Follows a path until it ends or joins another. Along the way more is known than is recorded. */
static void follow(struct flow *flow, struct trace_path path, bool is_start)
{
	unsigned sp = flow->listing->arch->sp;
	unsigned limit = NO_REGISTER;
	struct frame_state state = *flow_state(flow, path.point.state);
	for (; !must_stop(flow); path.index++, is_start = false) {
		const struct insn *instruction = instruction_at(flow, path.index);
		if (instruction->marks & MARK_PROBE_LOOP) {
			limit = probe_limit(flow, &state, path.index);
			state.values[sp] = (struct fact){0};
			path.point.state = intern_reduced(flow, state);
		}

		uint32_t arriving = path.point.state;
		if (!arrive(flow, &path, is_start))
			return;
		if (path.point.state != arriving ||
		    (instruction->marks & MARK_JUMPED && limit == NO_REGISTER))
			state = *flow_state(flow, path.point.state);
		if (!execute(flow, &path, &state))
			return;

		if (limit != NO_REGISTER && instruction->operation == OP_BRANCH) {
			state.values[sp] = state.values[limit];
			path.point.state = intern_reduced(flow, state);
			limit = NO_REGISTER;
		}
	}
}

static void trace(struct flow *flow, uint32_t index, struct trace_point point)
{
	flow->number++;
	flow->start = index;
	flow->findings = (struct trace_findings){.last_call = NO_INSTRUCTION};
	flow->pending.count = 0;
	flow->undo_log.count = 0;
	follow(flow,
	       (struct trace_path){.index = index, .point = point, .last_call = NO_INSTRUCTION},
	       true);
	while (flow->pending.count && !must_stop(flow))
		follow(flow, flow->pending.items[--flow->pending.count], false);

	/* Paths that were not followed might have disagreed. */
	if (flow->steps_left == 0 || flow->failed) {
		flow_undo(flow);
		flow->findings =
			(struct trace_findings){.contradicted = true, .last_call = NO_INSTRUCTION};
	}
}

struct trace_findings flow_try(struct flow *flow, uint32_t index, struct trace_point point)
{
	flow->stops_at_contradiction = true;
	trace(flow, index, point);
	return flow->findings;
}

void flow_force(struct flow *flow, uint32_t index, struct trace_point point)
{
	flow->stops_at_contradiction = false;
	trace(flow, index, point);
}

void flow_undo(struct flow *flow)
{
	while (flow->undo_log.count) {
		const struct trace_path *old = &flow->undo_log.items[--flow->undo_log.count];
		flow->points[old->index] = old->point;
	}
}
