#include "samples.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/cursor.h"

static struct cursor read_whole(const char *path)
{
	FILE *file = fopen(path, "rb");
	long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
	void *data = size > 0 ? malloc((size_t)size) : NULL;
	if (!data || fseek(file, 0, SEEK_SET) < 0 || fread(data, (size_t)size, 1, file) != 1)
		err(1, "%s", path);
	fclose(file);
	return cursor_over(bytes_of(data, (size_t)size), false);
}

static void read_mapping(struct profile *profile, struct cursor *c)
{
	struct symd_error error;
	struct symd_mapping mapping = {.start = cursor_u64(c)};
	mapping.end = cursor_u64(c);
	mapping.file_offset = cursor_u64(c);
	mapping.path = (const char *)cursor_bytes(c, cursor_u64(c)).data;
	check(symd_module_open(profile->symd, mapping.path, SYMD_PART_UNWIND, &mapping.module,
			       &error),
	      &error);
	check(symd_space_map(profile->space, &mapping, &error), &error);
}

struct profile profile_open(uint32_t flags, const char *path)
{
	struct symd_error error;
	struct symd_options options = {.size = sizeof(options), .flags = flags};
	struct profile profile = {.result = symd_result_new()};
	check(symd_open(&options, &profile.symd, &error), &error);
	check(symd_space_new(profile.symd, EM_X86_64, &profile.space, &error), &error);

	struct cursor c = read_whole(path);
	for (uint64_t left = cursor_u64(&c); left; left--)
		read_mapping(&profile, &c);
	uint64_t mask = cursor_u64(&c);
	profile.count = cursor_u64(&c) / SAMPLE_BATCH * SAMPLE_BATCH;
	if (profile.count == 0)
		errx(1, "%s has too few samples", path);
	profile.samples = calloc(profile.count, sizeof(*profile.samples));
	struct symd_registers *registers = calloc(profile.count, sizeof(*registers));

	for (size_t i = 0; i < profile.count; i++) {
		struct bytes values = cursor_bytes(&c, 8 * count_bits(mask));
		struct bytes stack = cursor_bytes(&c, cursor_u64(&c));
		if (!registers || !profile.samples || c.overrun ||
		    symd_registers_from_perf(EM_X86_64, mask, values.data, values.size,
					     &registers[i]) < 0)
			errx(1, "%s: cannot read sample %zu", path, i);
		profile.samples[i] = (struct symd_sample){
			profile.space,
			&registers[i],
			{registers[i].values[7], stack.data, .stack_size = stack.size}};
	}
	return profile;
}

size_t profile_unwind_batch(const struct profile *profile, size_t first)
{
	struct symd_error error;
	const struct symd_stack *stacks;
	check(symd_unwind_stacks(profile->symd, profile->samples + first, SAMPLE_BATCH, NULL,
				 profile->result, &stacks, &error),
	      &error);
	size_t frame_count = 0;
	for (size_t i = 0; i < SAMPLE_BATCH; i++)
		frame_count += stacks[i].frame_count;
	return frame_count;
}

struct peer_module peer_module_open(const char *path)
{
	elf_version(EV_CURRENT);
	struct peer_module module = {.elf = elf_begin(open(path, O_RDONLY), ELF_C_READ_MMAP, NULL)};
	if (!(module.cfi = dwarf_getcfi_elf(module.elf)))
		errx(1, "%s: libdw finds no CFI", path);
	return module;
}
