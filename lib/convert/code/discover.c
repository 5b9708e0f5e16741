/* Known functions are traced first. What is left is reached in ways that the code does not show:
 * functions called through pointers, the cases of jump tables, the landing pads of exceptions, and
 * code after calls that might not return. Each such piece is tried in the few states that it could
 * have, and takes one that its paths bear out. */
#include "convert/code/discover.h"

#define MAX_CALLS_BLAMED 4
#define MAX_PASSES 3

/* The states of a function's body, where its frame is complete. */
struct function_body {
	uint32_t at_calls;
	uint32_t at_dispatch; /* at its indirect jumps */
};

/* Each admits weaker grounds, once the stronger ones are used up. */
enum discovery_phase {
	PHASE_FUNCTIONS, /* only functions */
	PHASE_CONFIRMED, /* whatever its paths confirm */
	PHASE_PLACED,    /* cases and landing pads that lie in a function, and fit it */
	PHASE_LOOPS,     /* endless loops and padding after calls; cases that others jump to */
	PHASE_COUNT,
};

struct discovery {
	struct flow *flow;
	struct insn *instructions;
	uint32_t count;
	struct int_map bodies; /* from a prologue to its struct function_body */
	enum discovery_phase phase;
};

static const struct trace_point at_entry = {.state = STATE_ENTRY};

static bool is_reached(const struct discovery *d, uint32_t index)
{
	return d->flow->points[index].state != STATE_UNREACHED;
}

/* ---- The bodies of functions ---- */

static struct function_body body_of(const struct discovery *d, uint32_t prologue)
{
	uint64_t packed = prologue ? int_map_get(&d->bodies, prologue) : 0;
	return (struct function_body){.at_calls = (uint32_t)packed,
				      .at_dispatch = (uint32_t)(packed >> 32)};
}

/* Pushed arguments deepen the stack for some calls only, so the shallowest state is the body's. */
static uint32_t merge_body_state(struct discovery *d, uint32_t known, uint32_t seen)
{
	const struct code_listing *listing = d->flow->listing;
	struct frame_state state = *flow_state(d->flow, seen);
	int32_t depth;
	bool has_depth = frame_state_depth(listing, &state, &depth);
	if (!frame_state_has_cfa(&state) || (has_depth && depth == 0))
		return known;

	frame_state_generalize(listing, &state);
	const struct frame_state *other = flow_state(d->flow, known);
	int32_t known_depth;
	if (known == STATE_UNREACHED)
		return flow_intern(d->flow, &state);
	if (has_depth && frame_state_depth(listing, other, &known_depth) && depth != known_depth)
		return depth < known_depth ? flow_intern(d->flow, &state) : known;
	frame_state_meet(&state, other);
	return memcmp(&state, other, sizeof(state)) ? flow_intern(d->flow, &state) : known;
}

/* Accepts the last trace. */
static void keep(struct discovery *d)
{
	ARRAY_FOREACH(change, &d->flow->undo_log) {
		struct trace_point point = d->flow->points[change->index];
		enum operation operation = d->instructions[change->index].operation;
		if (!point.prologue || (operation != OP_CALL && operation != OP_JUMP_INDIRECT))
			continue;
		struct function_body body = body_of(d, point.prologue);
		uint32_t *state = operation == OP_CALL ? &body.at_calls : &body.at_dispatch;
		*state = merge_body_state(d, *state, point.state);
		uint64_t *packed = int_map_at(&d->bodies, point.prologue);
		if (packed)
			*packed = (uint64_t)body.at_dispatch << 32 | body.at_calls;
		d->flow->failed |= !packed;
	}
}

/* ---- Known functions ---- */

/* A contradiction most likely comes of passing a call that never returns. False if it does not. */
static bool trace_blaming_calls(struct discovery *d, uint32_t index, struct trace_point point)
{
	for (unsigned blamed = 0; blamed < MAX_CALLS_BLAMED; blamed++) {
		struct trace_findings findings = flow_try(d->flow, index, point);
		if (!findings.contradicted)
			return true;
		flow_undo(d->flow);
		if (findings.last_call == NO_INSTRUCTION)
			break;
		d->instructions[findings.last_call].marks |= MARK_NO_RETURN;
	}
	return false;
}

static void trace_function(struct discovery *d, uint32_t index)
{
	if (!trace_blaming_calls(d, index, at_entry))
		flow_force(d->flow, index, at_entry);
	keep(d);
}

static bool behaves_as_function(struct discovery *d, uint32_t index)
{
	struct trace_findings findings = flow_try(d->flow, index, at_entry);
	flow_undo(d->flow);
	return findings.confirmed && !findings.contradicted && !findings.broke_abi &&
	       !findings.is_odd;
}

static void trace_entry_point(struct discovery *d, struct entry_point entry)
{
	if ((entry.may_be_function && behaves_as_function(d, entry.index)) ||
	    !trace_blaming_calls(d, entry.index, (struct trace_point){.state = STATE_OUTERMOST}))
		trace_function(d, entry.index);
}

/* ---- Trials ---- */

enum trial_kind {
	TRIAL_AFTER_CALL,
	TRIAL_AFTER_CALLS, /* the calls on its paths return too, whatever follows them */
	TRIAL_FUNCTION,
	TRIAL_CASE,
	TRIAL_LANDING_PAD,
	TRIAL_KIND_COUNT,
};

/* A run of code that no path has reached. */
struct orphan {
	uint32_t first;       /* its first instruction, which may be padding */
	uint32_t start;       /* the first that is not */
	uint32_t prologue;    /* of the nearest frame before it */
	bool follows_reached; /* with no boundary between */
};

static bool resumes_after_call(enum trial_kind kind)
{
	return kind == TRIAL_AFTER_CALL || kind == TRIAL_AFTER_CALLS;
}

static bool is_admitted(const struct discovery *d, const struct orphan *orphan,
			enum trial_kind kind)
{
	if (d->phase == PHASE_FUNCTIONS)
		return kind == TRIAL_FUNCTION;
	return kind != TRIAL_AFTER_CALLS || orphan->start == orphan->first ||
	       d->phase >= PHASE_LOOPS;
}

/* STATE_UNREACHED if the orphan cannot be of that kind. */
static struct trace_point assume(struct discovery *d, const struct orphan *orphan,
				 enum trial_kind kind)
{
	const struct insn *start = &d->instructions[orphan->start];
	struct function_body body = body_of(d, orphan->prologue);
	struct trace_point point = {.prologue = orphan->prologue};
	if (kind == TRIAL_FUNCTION) {
		/* glibc ends the CFI of clone() before the system call that splits it. */
		bool may_clone = start->operation == OP_SYSCALL;
		return may_clone || start->marks & MARK_COLD ? (struct trace_point){0} : at_entry;
	}
	/* What jumps here will bring the state along, once it is reached itself. */
	bool waits = start->marks & MARK_JUMPED && !(kind == TRIAL_CASE && d->phase >= PHASE_LOOPS);
	if (waits && !resumes_after_call(kind))
		return point;
	if (kind == TRIAL_CASE) {
		point.state = body.at_dispatch;
	} else if (kind == TRIAL_LANDING_PAD) {
		point.state = body.at_calls;
	} else if (orphan->follows_reached &&
		   d->instructions[orphan->first - 1].operation == OP_CALL) {
		point = d->flow->points[orphan->first - 1];
		struct frame_state state = *flow_state(d->flow, point.state);
		frame_state_execute(d->flow->listing, &state, &d->instructions[orphan->first - 1]);
		point.state = frame_state_has_cfa(&state) ? flow_intern(d->flow, &state)
							  : STATE_UNREACHED;
	}
	return point;
}

/* Code that never returns and joins nothing cannot confirm a state, so its place must. */
static bool is_plausible(const struct discovery *d, const struct orphan *orphan,
			 enum trial_kind kind, const struct trace_findings *findings)
{
	unsigned marks = d->instructions[orphan->start].marks;
	if (findings->is_odd)
		return false;
	if (kind == TRIAL_FUNCTION)
		return findings->calls || (d->phase >= PHASE_PLACED && (marks & MARK_POINTED) &&
					   !body_of(d, orphan->prologue).at_dispatch);
	if (resumes_after_call(kind))
		return d->phase >= PHASE_LOOPS && findings->loops;
	/* gcc puts a nop before a landing pad that is the first of a cold part. */
	if (kind == TRIAL_LANDING_PAD && orphan->start != orphan->first)
		return false;
	return d->phase >= PHASE_PLACED && !(marks & MARK_JUMPED) && orphan->follows_reached;
}

static bool adopt(struct discovery *d, const struct orphan *orphan)
{
	for (enum trial_kind kind = 0; kind < TRIAL_KIND_COUNT; kind++) {
		if (!is_admitted(d, orphan, kind))
			continue;
		struct trace_point point = assume(d, orphan, kind);
		if (point.state == STATE_UNREACHED)
			continue;
		uint32_t start = resumes_after_call(kind) ? orphan->first : orphan->start;
		d->flow->trusts_calls = kind == TRIAL_AFTER_CALLS;
		struct trace_findings findings = flow_try(d->flow, start, point);
		bool refuted = findings.contradicted || findings.broke_abi;
		if (!refuted && (findings.confirmed || is_plausible(d, orphan, kind, &findings))) {
			keep(d);
			return true;
		}
		flow_undo(d->flow);
	}
	return false;
}

/* Padding between a call and a loop is executed, if the call returns. */
static void bridge_padding(struct discovery *d, const struct orphan *orphan)
{
	struct trace_point point = assume(d, orphan, TRIAL_AFTER_CALL);
	if (frame_states_agree(flow_state(d->flow, point.state),
			       flow_state(d->flow, d->flow->points[orphan->start].state)))
		for (uint32_t i = orphan->first; i < orphan->start; i++)
			d->flow->points[i] = point;
}

static bool may_start_orphan(const struct discovery *d, uint32_t index)
{
	const struct insn *instruction = &d->instructions[index];
	return instruction->marks & (MARK_BOUNDARY | MARK_POINTED) ||
	       instruction_ends_flow(instruction - 1) || instruction[-1].operation == OP_CALL;
}

/* Padding that is executed belongs to what follows, as at a patchable function's entry. */
static uint32_t skip_padding(const struct discovery *d, uint32_t index)
{
	while (d->instructions[index].operation == OP_PADDING &&
	       !(d->instructions[index].marks & (MARK_POINTED | MARK_LAST)) &&
	       !is_reached(d, index))
		index++;
	return index;
}

static struct orphan orphan_at(const struct discovery *d, uint32_t first, uint32_t prologue)
{
	uint32_t start = skip_padding(d, first);
	unsigned marks = d->instructions[first].marks | d->instructions[start].marks;
	return (struct orphan){
		.first = first,
		.start = start,
		.prologue = marks & (MARK_FUNCTION | MARK_BOUNDARY) ? 0 : prologue,
		.follows_reached = !(marks & MARK_BOUNDARY) && is_reached(d, first - 1),
	};
}

/* Returns whether any was adopted. */
static bool adopt_orphans(struct discovery *d)
{
	bool adopted = false;
	uint32_t prologue = 0;
	for (uint32_t i = 0; i < d->count; i++) {
		if (d->instructions[i].marks & (MARK_FUNCTION | MARK_BOUNDARY))
			prologue = 0;
		if (!is_reached(d, i) && may_start_orphan(d, i)) {
			struct orphan orphan = orphan_at(d, i, prologue);
			i = orphan.start;
			prologue = orphan.prologue;
			if (!is_reached(d, i))
				adopted |= adopt(d, &orphan);
			else if (i > orphan.first)
				bridge_padding(d, &orphan);
		}
		if (d->flow->points[i].prologue)
			prologue = d->flow->points[i].prologue;
	}
	return adopted;
}

bool discover_states(struct flow *flow, struct entry_point entry)
{
	struct discovery d = {
		.flow = flow,
		.instructions = flow->listing->instructions.items,
		.count = (uint32_t)flow->listing->instructions.count,
	};
	for (uint32_t i = 0; i < d.count; i++)
		if (d.instructions[i].marks & MARK_FUNCTION && i != entry.index)
			trace_function(&d, i);
	if (entry.index != NO_INSTRUCTION)
		trace_entry_point(&d, entry);

	for (d.phase = 0; d.phase < PHASE_COUNT; d.phase++)
		for (unsigned pass = 0; pass < MAX_PASSES && adopt_orphans(&d); pass++)
			continue;
	int_map_clear(&d.bodies);
	return !flow->failed;
}
