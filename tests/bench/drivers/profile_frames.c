/* Times lookups of the frames of a real profile, as a profiler asks: several modules in a batch,
 * file offsets, return addresses, and demangled names. Writes the same frames for the peer in
 * ../gimli. */
#include <err.h>
#include <stdio.h>

#include "base/array.h"
#include "samples.h"

enum {
	BATCH = 4096,
	PASSES = 10,
};

typedef ARRAY(struct symd_address) address_array;

/* A line for the peer has the ELF address of the frame's instruction, and its mapping's number. */
static void list_frames(const struct profile *profile, FILE *for_peer, address_array *addresses)
{
	const struct symd_unwind_options options = {
		.size = sizeof(options), .symbolize = 1, .symbolize_flags = SYMD_ELF_ADDRESSES};
	const struct symd_stack *stacks;
	struct symd_error error;
	check(symd_unwind_stacks(profile->symd, profile->samples, profile->count, &options,
				 profile->result, &stacks, &error),
	      &error);

	const struct symd_mapping *mappings = symd_space_mappings(profile->space, &(size_t){0});
	for (const struct symd_stack *stack = stacks; stack < stacks + profile->count; stack++) {
		const uint64_t *elf_addrs = symd_result_elf_addrs(profile->result, stack->answers);
		for (size_t i = 0; i < stack->frame_count; i++) {
			const struct symd_stack_frame *frame = &stack->frames[i];
			if (elf_addrs[i] == SYMD_NO_ADDRESS)
				continue;
			if (!array_push(addresses, symd_mapping_address(frame->mapping, frame->pc,
									frame->flags)))
				err(1, "listing frames");
			uint64_t elf_addr = elf_addrs[i] - !!(frame->flags & SYMD_RETURN_ADDRESS);
			size_t number = 0;
			while (mappings[number].start != frame->mapping->start)
				number++;
			fprintf(for_peer, "%#jx %zu\n", (uintmax_t)elf_addr, number);
		}
	}
}

static uint64_t look_up_all(const struct profile *profile, const address_array *addresses)
{
	uint64_t frame_count = 0;
	for (size_t at = 0; at < addresses->count; at += BATCH) {
		size_t count = MIN(BATCH, addresses->count - at);
		const struct symd_answer *answers;
		struct symd_error error;
		check(symd_symbolize(profile->symd, addresses->items + at, count, SYMD_DEMANGLE,
				     profile->result, &answers, &error),
		      &error);
		for (size_t i = 0; i < count; i++)
			frame_count += answers[i].frame_count;
	}
	return frame_count;
}

int main(int argc, char **argv)
{
	FILE *for_peer = argc == 3 ? fopen(argv[2], "we") : NULL;
	if (!for_peer)
		errx(2, "usage: profile_frames SAMPLE_FILE OUTPUT_FOR_PEER");
	struct profile profile = profile_open(0, argv[1]);
	AUTO_FREE address_array addresses = {0};
	list_frames(&profile, for_peer, &addresses);
	if (fclose(for_peer) != 0)
		err(1, "%s", argv[2]);

	uint64_t frame_count = look_up_all(&profile, &addresses), best_ns = UINT64_MAX;
	for (int pass = 0; pass < PASSES; pass++) {
		uint64_t started_ns = now_ns();
		frame_count = look_up_all(&profile, &addresses);
		uint64_t elapsed_ns = now_ns() - started_ns;
		best_ns = MIN(best_ns, elapsed_ns);
	}

	size_t mapping_count;
	const struct symd_mapping *mappings = symd_space_mappings(profile.space, &mapping_count);
	for (size_t i = 0; i < mapping_count; i++)
		puts(mappings[i].path);
	printf("{\"ns\": %.2f, \"frames\": %ju}\n", (double)best_ns / (double)addresses.count,
	       (uintmax_t)frame_count);
	return 0;
}
