/* From counts by address to counts by source line. */
#include "autofdo/autofdo.h"
#include "autofdo/names.h"
#include "autofdo/relatives.h"
#include "autofdo/sweep.h"
#include "base/hash.h"
#include "base/text.h"

/* clang defines it where discriminators are flow-sensitive. Profiles hold those as they are. */
#define FLOW_SENSITIVE_MARK "__llvm_fs_discriminator__"

struct builder {
	struct profile *profile;
	struct input *input;
	const struct build_options *options;
	bool flow_sensitive;

	struct int_map names;  /* their numbers in the profile, by where a result has them */
	struct int_map owners; /* the number of each symbol's function, by its start plus 1 */
	/* Counts of all sampled code, and of that whose function has a declaration line. */
	double weight;
	double declared_weight;
};

static void builder_clear(struct builder *builder)
{
	int_map_clear(&builder->names);
	int_map_clear(&builder->owners);
}

/* LLVM packs a base discriminator, a duplication factor and a copy's number into one, from the low
 * bits up. Each is a set bit if it is 0, and otherwise 7 bits or, if the last is set, 14. */
static uint32_t take_component(uint32_t *packed)
{
	uint32_t bits = *packed;
	if (bits & 1) {
		*packed >>= 1;
		return 0;
	}
	bool is_wide = bits & 0x40;
	*packed >>= is_wide ? 14 : 7;
	return (bits >> 1 & 0x1f) | (is_wide ? bits >> 2 & 0xfe0 : 0);
}

static bool is_packed(const struct builder *builder, uint32_t compiler)
{
	return compiler == SYMD_COMPILER_LLVM && !builder->flow_sensitive;
}

static struct location location_of(const struct builder *builder, const struct symd_frame *frame,
				   uint32_t compiler)
{
	uint32_t raw = frame->discriminator;
	return (struct location){(frame->line - frame->start_line) & UINT16_MAX,
				 is_packed(builder, compiler) ? take_component(&raw) : raw};
}

/* How many passes through the source one pass through unrolled or vectorized code stands for. */
static uint32_t duplication_of(const struct builder *builder, const struct symd_frame *frame,
			       uint32_t compiler)
{
	uint32_t packed = frame->discriminator;
	take_component(&packed);
	uint32_t factor = take_component(&packed);
	return is_packed(builder, compiler) && factor ? factor : 1;
}

/* Whether a profile can say where the answer lies. */
static bool has_source(const struct symd_answer *answer)
{
	for (uint32_t i = 0; i < answer->frame_count; i++)
		if (!answer->frames[i].function || !*answer->frames[i].function)
			return false;
	return answer->frame_count && (answer->frames[0].file || answer->frames[0].start_line);
}

static const struct symd_frame *physical_frame(const struct symd_answer *answer)
{
	return &answer->frames[answer->frame_count - 1];
}

static uint32_t name_of(struct builder *builder, const struct symd_frame *frame)
{
	uint64_t *name = int_map_at(&builder->names, (uintptr_t)frame->function);
	builder->profile->failed |= !name;
	if (name && !*name)
		*name = profile_intern(builder->profile, frame->function,
				       original_of(frame->function).length);
	return name ? (uint32_t)*name : 0;
}

/* The line of an answer that has a source. */
static struct node *line_of(struct builder *builder, const struct symd_answer *answer,
			    uint32_t compiler)
{
	const struct symd_frame *frame = physical_frame(answer);
	struct node *function = profile_function(builder->profile, name_of(builder, frame));
	for (; frame > answer->frames; frame--) {
		struct location call = location_of(builder, frame, compiler);
		uint32_t callee = name_of(builder, frame - 1);
		/* gcc splits a function, and may inline the part again, as a call on its first
		 * line. */
		if (compiler != SYMD_COMPILER_GCC || callee != function->name || call.offset != 0)
			function = profile_call(builder->profile, function, call, callee);
	}
	return profile_line(builder->profile, function, location_of(builder, frame, compiler));
}

struct row_counts {
	uint64_t highest;
	uint64_t sum;    /* of the ranges that touch it */
	uint64_t weight; /* the sum over its bytes */
};

static struct row_counts count_row(struct sweep *sweep, const struct symd_row *row)
{
	struct row_counts counts = {0};
	for (uint64_t elf_addr = row->start; elf_addr < row->end;) {
		struct stretch stretch = sweep_next(sweep, elf_addr, row->end);
		counts.highest = MAX(counts.highest, stretch.count);
		count_add(&counts.sum, elf_addr == row->start ? stretch.count : stretch.begun);
		count_add(&counts.weight, multiply_saturating(stretch.count, stretch.size));
		elf_addr += stretch.size;
	}
	return counts;
}

/* A line that did not run is added too: to a compiler, 0 means cold and no count means unknown. */
static void add_row(struct builder *builder, const struct symd_row *row,
		    const struct symd_answer *answer, struct row_counts counts)
{
	builder->weight += (double)counts.weight;
	if (!has_source(answer))
		return;
	if (physical_frame(answer)->start_line)
		builder->declared_weight += (double)counts.weight;

	struct node *node = line_of(builder, answer, row->compiler);
	uint32_t factor = duplication_of(builder, answer->frames, row->compiler);
	node->count = builder->options->sums
			      ? add_saturating(node->count, counts.sum)
			      : MAX(node->count, multiply_saturating(counts.highest, factor));
	while (node->parent && node->kind != NODE_FUNCTION) {
		node = node->parent;
		count_add(&node->count, counts.weight);
	}

	uint64_t *owner = int_map_at(&builder->owners, answer->symbol_start + 1);
	builder->profile->failed |= !owner;
	if (owner && !*owner)
		*owner = node->number;
}

static int add_rows(void *context, struct sweep *sweep, const struct symd_rows *rows,
		    struct symd_error *err)
{
	struct builder *builder = context;
	int_map_reset(&builder->names);
	for (size_t i = 0; i < rows->count; i++)
		add_row(builder, &rows->rows[i], &rows->answers[i],
			count_row(sweep, &rows->rows[i]));
	return profile_check(builder->profile, err);
}

/* A branch to a function's entry. */
struct counted_call {
	uint64_t from;
	uint64_t count;
	struct node *callee;
};

typedef ARRAY(struct counted_call) call_array;

static bool enters_function(struct builder *builder, uint64_t to, const struct symd_answer ends[2])
{
	if (!ends[1].symbol_name || ends[1].symbol_start != to || !has_source(&ends[1]))
		return false;

	uint32_t traits = original_of(ends[1].symbol_name).traits;
	bool from_itself =
		has_source(&ends[0]) && name_of(builder, physical_frame(&ends[0])) ==
						name_of(builder, physical_frame(&ends[1]));
	return !(traits & CLONE_IS_BLOCKS) && !((traits & CLONE_IS_PART) && from_itself);
}

/* The rows of the calls' instructions, since a discriminator means nothing without its compiler. */
static int add_targets(struct builder *builder, const call_array *calls, struct symd_error *err)
{
	AUTO_FREE range_array sites = {0};
	ARRAY_FOREACH(call, calls)
		if (!array_push(&sites,
				(struct symd_range){call->from, add_saturating(call->from, 1)}))
			return fail_memory(err, "counting calls");

	struct symd_rows rows;
	int r = symd_list_rows(builder->input->module, sites.items, sites.count, 0,
			       builder->input->result, &rows, err);
	int_map_reset(&builder->names);
	for (size_t i = 0; r == 0 && i < rows.count; i++) {
		const struct counted_call *call = &calls->items[rows.rows[i].range_index];
		if (!has_source(&rows.answers[i]))
			continue;
		struct node *line = line_of(builder, &rows.answers[i], rows.rows[i].compiler);
		count_add(&profile_target(builder->profile, line, call->callee->name)->count,
			  call->count);
	}
	return r;
}

/* Returns how many of the branches it took. */
static int add_branches(struct builder *builder, const struct counted_pair *branches, size_t count,
			struct symd_error *err)
{
	const struct symd_answer *answers;
	int taken = input_symbolize(builder->input, branches, count, 0, &answers, err);
	int_map_reset(&builder->names);

	AUTO_FREE call_array calls = {0};
	for (int i = 0; i < taken; i++, answers += 2) {
		if (!enters_function(builder, branches[i].to, answers))
			continue;
		struct node *callee = profile_function(
			builder->profile, name_of(builder, physical_frame(&answers[1])));
		count_add(&callee->head, branches[i].count);
		if (!array_push(&calls,
				(struct counted_call){branches[i].from, branches[i].count, callee}))
			return fail_memory(err, "counting calls");
	}
	int r = calls.count ? add_targets(builder, &calls, err) : 0;
	return r < 0 ? r : taken;
}

/* A line ran at least as often as it called: its copies add up there, and a recording has a branch
 * more than it has ranges. Like llvm-profgen, this leaves the lines of inlined calls alone. */
static void raise_calling_lines(struct profile *profile)
{
	ARRAY_FOREACH(node, &profile->nodes) {
		if ((*node)->kind != NODE_LINE || (*node)->parent->kind != NODE_FUNCTION)
			continue;
		uint64_t call_count = 0;
		CHILDREN_FOREACH(target, *node)
			count_add(&call_count, target->count);
		(*node)->count = MAX((*node)->count, call_count);
	}
}

static int add_calls(struct builder *builder, struct symd_error *err)
{
	const struct pair_counts *branches = &builder->input->samples.branches;
	for (size_t done = 0; done < branches->pairs.count;) {
		int taken = add_branches(builder, branches->pairs.items + done,
					 branches->pairs.count - done, err);
		if (taken < 0)
			return taken;
		done += (size_t)taken;
	}
	raise_calling_lines(builder->profile);
	return profile_check(builder->profile, err);
}

static int check_declarations(const struct builder *builder, struct symd_error *err)
{
	const char *binary = builder->input->binary;
	if (builder->declared_weight == 0)
		return fail(err, ENODATA,
			    "the sampled functions of %s have no lines, or no declaration lines. "
			    "Build it with -g, or clang's -gline-tables-only "
			    "-fdebug-info-for-profiling; `symctl info` says where its debug file "
			    "was sought",
			    binary);
	if (builder->declared_weight < builder->weight / 2)
		console_warn(
			builder->input->console,
			"%.1f%% of the counts lie in code of %s that lacks lines or declaration "
			"lines",
			100 * (1 - builder->declared_weight / builder->weight), binary);
	return 0;
}

static int detect_flow_sensitivity(struct builder *builder, struct symd_error *err)
{
	const struct symd_match *matches;
	size_t count = 0;
	int r = symd_find(builder->input->module, (const char *[]){FLOW_SENSITIVE_MARK}, 1,
			  builder->input->result, &matches, &count, err);
	builder->flow_sensitive = count > 0;
	return r;
}

/* Compilers give these names to different code in every source file, and would apply the counts of
 * one to all. */
static bool is_ambiguous(const char *name)
{
	return starts_with(name, "__cxx_global_var_init") || starts_with(name, "__tls_init");
}

int build_profile(struct profile *profile, struct input *input, const struct build_options *options,
		  struct symd_error *err)
{
	SCOPED(builder) builder = {.profile = profile, .input = input, .options = options};
	int r = detect_flow_sensitivity(&builder, err);
	if (r < 0 || (r = add_cold_parts(input, err)) < 0 ||
	    (r = visit_rows(input, add_rows, &builder, err)) < 0 ||
	    (r = check_declarations(&builder, err)) < 0 || (r = add_calls(&builder, err)) < 0)
		return r;
	if (!options->no_aliases &&
	    (r = share_with_aliases(profile, input, &builder.owners, err)) < 0)
		return r;
	profile_drop_functions(profile, &profile->root, is_ambiguous);
	if (!profile->root.first_child)
		return fail(err, ENODATA, "only the initializers of %s's variables were sampled",
			    input->binary);
	return 0;
}
