/* The calls part: where each call instruction of the binary returns to. */
#include "convert/code/instruction.h"
#include "convert/converter.h"

static const struct instruction_set *find_instruction_set(const struct image *binary)
{
	if (!binary || binary->address_size != 8 || binary->big_endian)
		return NULL;
	if (binary->header.e_machine == EM_X86_64)
		return &x86_64_instructions;
	return binary->header.e_machine == EM_AARCH64 ? &aarch64_instructions : NULL;
}

static void sweep(const struct instruction_set *set, void *decoder, struct bytes code,
		  uint64_t elf_addr, struct part_writer *writer)
{
	for (size_t at = 0; at < code.size;) {
		/* Padding with zeros would put x86's decoding out of step. */
		at += set->padding_size(bytes_of(code.data + at, code.size - at));
		if (at == code.size)
			return;
		struct insn instruction = {.elf_addr = elf_addr + at,
					   .first = NO_REGISTER,
					   .second = NO_REGISTER,
					   .base = NO_REGISTER,
					   .stepped = NO_REGISTER};
		set->decode(decoder, bytes_of(code.data + at, code.size - at), &instruction);
		at += instruction.size;
		uint64_t return_addr = elf_addr + at;
		if (instruction.operation == OP_CALL)
			part_writer_append(writer, &return_addr, sizeof(return_addr));
	}
}

static int write_calls(const struct convert_job *job, struct symd_error *err)
{
	const struct image *binary = files_binary(job->files);
	const struct instruction_set *set = find_instruction_set(binary);
	if (job->previous && (!binary || job->previous->header->inputs & INPUT_BINARY))
		return 0;
	if (!binary)
		files_want(job->files, ROLE_MODULE, job->previous, job->writer);
	job->writer->header.inputs = binary ? INPUT_BINARY : 0;
	part_writer_begin(job->writer, CHUNK_RETURN_ADDRESSES);
	if (!set)
		return 1;

	AUTO_FREE span_array ranges = {0};
	void *decoder = image_list_code(binary, &ranges) ? set->open() : NULL;
	if (!decoder)
		return fail_memory(err, "decoding instructions");
	size_t left = binary->file.size; /* segments can overlap */
	ARRAY_FOREACH(range, &ranges) {
		struct bytes code = image_loaded_at(binary, range->start);
		code.size = MIN(MIN(code.size, left), range->end - range->start);
		left -= code.size;
		sweep(set, decoder, code, range->start, job->writer);
	}
	set->close(decoder);
	return 1;
}

const struct part_converter calls_converter = {
	.write = write_calls,
	.sections = (const char *const[]){"text", NULL},
};
