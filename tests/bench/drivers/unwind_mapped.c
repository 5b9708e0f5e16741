/* Times mapped unwinding of whole stacks, and a walk that has libdw decode the rule at each step.
 * The peer does the least that it can: it recovers only the stack pointer, rbp and the pc. */
#include <dwarf.h>
#include <err.h>
#include <gelf.h>
#include <stdio.h>

#include "base/bytes.h"
#include "samples.h"

enum {
	PASSES = 15,
	MAX_MODULES = 64,
	RBP = 6,
	RSP = 7,
	RIP = 16
};

struct peer {
	size_t count;
	struct peer_mapping {
		uint64_t start;
		uint64_t end;
		uint64_t bias;
		Dwarf_CFI *cfi;
	} mappings[MAX_MODULES];
};

struct frame {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
};

static void add_mapping(struct peer *peer, const struct symd_mapping *mapping)
{
	struct peer_module module = peer_module_open(mapping->path);
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(module.elf, i, &segment) && peer->count < MAX_MODULES; i++)
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
			peer->mappings[peer->count++] =
				(struct peer_mapping){mapping->start, mapping->end,
						      mapping->start - mapping->file_offset -
							      (segment.p_vaddr - segment.p_offset),
						      module.cfi};
}

static bool load_saved(Dwarf_Frame *rule, int column, uint64_t cfa,
		       const struct symd_memory *memory, uint64_t *ret)
{
	Dwarf_Op storage[3], *ops;
	size_t count;
	if (dwarf_frame_register(rule, column, storage, &ops, &count) < 0 || count != 2)
		return false;
	uint64_t offset = cfa + ops[1].number - memory->stack_addr;
	if (!bytes_hold(bytes_of(memory->stack, memory->stack_size), offset, 8))
		return false;
	*ret = load_u64((const uint8_t *)memory->stack + offset);
	return true;
}

static bool peer_step(const struct peer *peer, const struct symd_memory *memory, bool is_first,
		      struct frame *frame)
{
	const struct peer_mapping *mapping = peer->mappings;
	while (mapping < peer->mappings + peer->count && frame->pc >= mapping->end)
		mapping++;

	AUTO_FREE Dwarf_Frame *rule = NULL;
	Dwarf_Op *cfa;
	size_t count;
	if (mapping == peer->mappings + peer->count || frame->pc < mapping->start ||
	    dwarf_cfi_addrframe(mapping->cfi, frame->pc - mapping->bias - !is_first, &rule) < 0 ||
	    dwarf_frame_cfa(rule, &cfa, &count) < 0 || count != 1 || cfa->atom != DW_OP_bregx)
		return false;
	frame->sp = (cfa->number == RBP ? frame->fp : frame->sp) + cfa->number2;
	load_saved(rule, RBP, frame->sp, memory, &frame->fp);
	return load_saved(rule, RIP, frame->sp, memory, &frame->pc);
}

static size_t peer_unwind(const struct peer *peer, const struct symd_sample *sample)
{
	const struct symd_registers *registers = sample->registers;
	struct frame frame = {registers->pc, registers->values[RSP], registers->values[RBP]};
	size_t count = 1;
	while (peer_step(peer, &sample->memory, count == 1, &frame))
		count++;
	return count;
}

struct pass {
	uint64_t ns;
	uint64_t peer_ns;
	size_t frames;
	size_t peer_frames;
};

static struct pass in_batches(const struct profile *profile, const struct peer *peer)
{
	struct pass pass = {0};
	uint64_t started_ns = now_ns();
	for (size_t first = 0; first < profile->count; first += SAMPLE_BATCH)
		pass.frames += profile_unwind_batch(profile, first);
	uint64_t between_ns = now_ns();
	for (size_t i = 0; i < profile->count; i++)
		pass.peer_frames += peer_unwind(peer, &profile->samples[i]);
	pass.peer_ns = now_ns() - between_ns;
	pass.ns = between_ns - started_ns;
	return pass;
}

/* As a profiler takes a sample out of perf's ring. The copying is not timed. */
static struct symd_sample copy_of(const struct symd_sample *sample)
{
	static struct symd_registers registers;
	static uint8_t stack[1 << 16];
	struct symd_sample copy = *sample;
	registers = *sample->registers;
	copy.registers = &registers;
	copy.memory.stack = memcpy(stack, sample->memory.stack, sample->memory.stack_size);
	return copy;
}

static struct pass one_by_one(const struct profile *profile, const struct peer *peer)
{
	struct pass pass = {0};
	for (size_t i = 0; i < profile->count; i++) {
		struct symd_sample sample = copy_of(&profile->samples[i]);
		const struct symd_stack *stack;
		struct symd_error error;
		uint64_t started_ns = now_ns();
		check(symd_unwind_stacks(profile->symd, &sample, 1, NULL, profile->result, &stack,
					 &error),
		      &error);
		pass.ns += now_ns() - started_ns;
		pass.frames += stack->frame_count;
	}
	for (size_t i = 0; i < profile->count; i++) {
		struct symd_sample sample = copy_of(&profile->samples[i]);
		uint64_t started_ns = now_ns();
		pass.peer_frames += peer_unwind(peer, &sample);
		pass.peer_ns += now_ns() - started_ns;
	}
	return pass;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: unwind_mapped batches|single SAMPLE_FILE");
	struct profile profile = profile_open(0, argv[2]);
	struct peer peer = {0};
	size_t mapping_count;
	const struct symd_mapping *mappings = symd_space_mappings(profile.space, &mapping_count);
	for (size_t i = 0; i < mapping_count; i++)
		add_mapping(&peer, &mappings[i]);

	uint64_t best_ns = UINT64_MAX, peer_best_ns = UINT64_MAX;
	struct pass pass = {0};
	for (int i = 0; i < PASSES; i++) {
		pass = (strcmp(argv[1], "single") == 0 ? one_by_one : in_batches)(&profile, &peer);
		best_ns = MIN(best_ns, pass.ns);
		peer_best_ns = MIN(peer_best_ns, pass.peer_ns);
	}
	printf("{\"ns\": %.2f, \"peer_ns\": %.2f, \"frames\": %zu, \"peer_frames\": %zu, "
	       "\"samples\": %zu}\n",
	       (double)best_ns / (double)pass.frames,
	       (double)peer_best_ns / (double)pass.peer_frames, pass.frames, pass.peer_frames,
	       profile.count);
	return 0;
}
