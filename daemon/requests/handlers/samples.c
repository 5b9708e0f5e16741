#include "daemon/requests/handlers/samples.h"

int samples_check(const Symd__Registers *registers, const Symd__StackCopies *stacks, size_t count,
		  struct symd_error *err)
{
	if (!registers_are_whole(registers, count))
		return fail(
			err, EINVAL,
			"`registers` must have %zu pcs, as many `known` masks of registers below "
			"%d, and a value for each bit of those",
			count, SYMD_MAX_REGISTERS);
	if (stacks ? stacks->n_addresses != count || stacks->n_contents != count : count != 0)
		return fail(err, EINVAL, "`stacks` must have %zu addresses and as many contents",
			    count);
	return 0;
}

const struct arch *read_machine(struct json_reader *reader, json_t *object)
{
	const char *name = json_string_value(json_object_get(object, "machine"));
	const struct arch *arch = name ? arch_named(name) : NULL;
	if (!arch)
		reader_fail(reader, "\"machine\" must be x86-64, aarch64, i386, arm or riscv64");
	return arch;
}

/* False if the machine has no such register. */
static bool set_register(const struct arch *arch, const char *name, uint64_t value,
			 struct symd_registers *registers)
{
	for (unsigned column = 0; column < arch->register_count; column++) {
		if (strcasecmp(name, arch_register_name(arch, column)) == 0) {
			registers->values[column] = value;
			registers->known |= REGISTER_BIT(column);
			return true;
		}
	}
	return false;
}

static struct symd_registers read_registers(struct json_reader *reader, json_t *object,
					    const struct arch *arch)
{
	struct symd_registers registers = {0};
	bool has_pc = false;
	const char *name;
	json_t *member;
	json_object_foreach(object, name, member) {
		uint64_t value = read_address(reader, member, "a register");
		bool is_pc = strcasecmp(name, "pc") == 0 ||
			     strcasecmp(name, arch_register_name(arch, arch->pc_column)) == 0;
		has_pc |= is_pc;
		if (is_pc)
			registers.pc = value;
		else if (!set_register(arch, name, value, &registers))
			reader_fail(reader, "\"%.64s\" is no general register of %s", name,
				    arch->name);
	}
	if (!has_pc)
		reader_fail(reader, "\"registers\" must be an object that has \"pc\"");
	return registers;
}

bool reserve_threads(struct json_reader *reader, size_t count, Symd__Registers **registers,
		     Symd__StackCopies **stacks)
{
	*registers = reader_message(reader, &symd__registers__descriptor);
	*stacks = reader_message(reader, &symd__stack_copies__descriptor);
	if (!*registers || !*stacks)
		return false;
	(*registers)->pcs = reader_alloc(reader, count, sizeof(uint64_t));
	(*registers)->known = reader_alloc(reader, count, sizeof(uint64_t));
	(*registers)->values = reader_alloc(reader, count, SYMD_MAX_REGISTERS * sizeof(uint64_t));
	(*stacks)->addresses = reader_alloc(reader, count, sizeof(uint64_t));
	(*stacks)->contents = reader_alloc(reader, count, sizeof(ProtobufCBinaryData));
	return reader->result == 0;
}

void read_thread(struct json_reader *reader, json_t *object, const struct arch *arch,
		 Symd__Registers *columns, Symd__StackCopies *stacks)
{
	struct symd_registers registers =
		read_registers(reader, json_object_get(object, "registers"), arch);
	registers_append(columns, &registers, UINT64_MAX);

	json_t *stack = json_object_get(object, "stack");
	read_object(reader, stack, "\"stack\"", "address bytes");
	stacks->addresses[stacks->n_addresses++] =
		read_address(reader, json_object_get(stack, "address"), "a stack's \"address\"");
	stacks->contents[stacks->n_contents++] = bytes_to_wire(
		read_base64(reader, json_object_get(stack, "bytes"), "a stack's \"bytes\""));
}
