/* The interpreter of call frame instructions (DWARF 5, 6.4.2). */
#include <dwarf.h>

#include "convert/unwind/cfi.h"

/* Compilers nest DW_CFA_remember_state once or twice. */
#define MAX_REMEMBERED 16
/* Newer than our dwarf.h. */
#define CFA_AARCH64_NEGATE_RA_STATE_WITH_PC 0x2c
/* The top two bits select an instruction whose first operand is in the other six. */
#define SHORT_OPERAND 0x3f
#define UNKNOWN_INSTRUCTION "it has an unknown instruction"

/* A row of DWARF's table. */
struct cfi_state {
	struct symd_register_rule cfa;
	int64_t cfa_offset; /* outlives an expression, for a later DW_CFA_def_cfa_register */
	uint16_t flags;
	uint16_t count;
	struct symd_register_rule registers[UNWIND_MAX_COLUMNS];
};

struct cfi_machine {
	const struct cfi_section *section;
	const struct cfi_fde *fde;
	struct unwind_builder *builder;
	struct cursor code;
	uint64_t location;
	uint64_t start; /* rows are wanted from here */
	uint64_t end;
	const char *problem;
	size_t remembered_count;
	struct cfi_state now;
	struct cfi_state initial;
	struct cfi_state remembered[MAX_REMEMBERED];
};

static void copy_state(struct cfi_state *to, const struct cfi_state *from)
{
	memcpy(to, from,
	       offsetof(struct cfi_state, registers) + from->count * sizeof(*to->registers));
}

/* Where `column` is, or would go. */
static size_t find_column(const struct cfi_state *state, uint16_t column)
{
	size_t i = 0;
	while (i < state->count && state->registers[i].column < column)
		i++;
	return i;
}

static bool has_column(const struct cfi_state *state, size_t i, uint16_t column)
{
	return i < state->count && state->registers[i].column == column;
}

static void set_rule(struct cfi_machine *m, struct symd_register_rule rule)
{
	struct cfi_state *now = &m->now;
	size_t i = find_column(now, rule.column);
	if (!has_column(now, i, rule.column)) {
		if (now->count == UNWIND_MAX_COLUMNS) {
			m->problem = "it describes too many registers";
			return;
		}
		memmove(&now->registers[i + 1], &now->registers[i],
			(now->count - i) * sizeof(rule));
		now->count++;
	}
	now->registers[i] = rule;
}

static void restore_rule(struct cfi_machine *m, uint16_t column)
{
	struct cfi_state *now = &m->now;
	size_t i = find_column(&m->initial, column);
	if (has_column(&m->initial, i, column)) {
		set_rule(m, m->initial.registers[i]);
		return;
	}
	i = find_column(now, column);
	if (has_column(now, i, column)) {
		now->count--;
		memmove(&now->registers[i], &now->registers[i + 1],
			(now->count - i) * sizeof(*now->registers));
	}
}

static uint16_t read_column(struct cfi_machine *m)
{
	uint64_t column = cursor_uleb(&m->code);
	if (column > UINT16_MAX)
		m->problem = "a register number is out of range";
	return (uint16_t)column;
}

static int64_t read_factored(struct cfi_machine *m, bool is_signed)
{
	return (int64_t)(cursor_leb(&m->code, is_signed) * (uint64_t)m->fde->data_alignment);
}

static struct symd_register_rule read_expression(struct cfi_machine *m, uint16_t column,
						 enum symd_recovery recovery)
{
	uint64_t size = cursor_uleb(&m->code);
	int64_t offset = m->code.at - m->section->bytes.data;
	cursor_skip(&m->code, size);
	return (struct symd_register_rule){column, (uint16_t)recovery, (uint32_t)size, offset};
}

/* Ends the present row at `next`. */
static void advance_to(struct cfi_machine *m, uint64_t next)
{
	if (m->code.overrun || next == m->location)
		return;
	if (next < m->location) {
		m->problem = "its location moves backwards";
		return;
	}

	const struct symd_rule rule = {
		.cfa = m->now.cfa,
		.registers = m->now.registers,
		.expressions = m->section->bytes.data,
		.register_count = m->now.count,
		.return_column = m->fde->return_column,
		.flags = m->now.flags,
		.source = (uint16_t)m->section->source,
	};
	if (next > m->start)
		unwind_builder_add(m->builder, MAX(m->location, m->start),
				   rule.cfa.recovery == SYMD_UNDEFINED ? NULL : &rule);
	m->location = next;
}

static void advance_by(struct cfi_machine *m, uint64_t delta)
{
	advance_to(m, add_saturating(m->location, delta * m->fde->code_alignment));
}

static void define_cfa(struct cfi_machine *m, uint16_t column, int64_t offset)
{
	m->now.cfa = (struct symd_register_rule){column, SYMD_OFFSET, .operand = offset};
	m->now.cfa_offset = offset;
}

/* DWARF forbids this under an expression, but hand-written code does it; we follow libgcc. */
static void define_cfa_offset(struct cfi_machine *m, int64_t offset)
{
	m->now.cfa_offset = offset;
	if (m->now.cfa.recovery == SYMD_OFFSET)
		m->now.cfa.operand = offset;
}

static void run_register(struct cfi_machine *m, uint8_t opcode)
{
	enum operand {
		NONE,
		UNSIGNED,
		SIGNED,
		NEGATED,
		REGISTER,
		BLOCK
	};
	static const struct {
		bool exists;
		enum symd_recovery recovery;
		enum operand operand;
	} forms[SHORT_OPERAND + 1] = {
		[DW_CFA_undefined] = {true, SYMD_UNDEFINED, NONE},
		[DW_CFA_same_value] = {true, SYMD_SAME_VALUE, NONE},
		[DW_CFA_offset_extended] = {true, SYMD_AT_OFFSET, UNSIGNED},
		[DW_CFA_offset_extended_sf] = {true, SYMD_AT_OFFSET, SIGNED},
		[DW_CFA_GNU_negative_offset_extended] = {true, SYMD_AT_OFFSET, NEGATED},
		[DW_CFA_val_offset] = {true, SYMD_OFFSET, UNSIGNED},
		[DW_CFA_val_offset_sf] = {true, SYMD_OFFSET, SIGNED},
		[DW_CFA_register] = {true, SYMD_REGISTER, REGISTER},
		[DW_CFA_expression] = {true, SYMD_AT_EXPRESSION, BLOCK},
		[DW_CFA_val_expression] = {true, SYMD_EXPRESSION, BLOCK},
	};
	if (!forms[opcode].exists) {
		m->problem = UNKNOWN_INSTRUCTION;
		return;
	}

	enum operand operand = forms[opcode].operand;
	struct symd_register_rule rule = {read_column(m),
					  .recovery = (uint16_t)forms[opcode].recovery};
	if (operand == BLOCK)
		rule = read_expression(m, rule.column, rule.recovery);
	else if (operand == REGISTER)
		rule.operand = read_column(m);
	else if (operand == NEGATED)
		rule.operand = (int64_t)(0 - (uint64_t)read_factored(m, false));
	else if (operand != NONE)
		rule.operand = read_factored(m, operand == SIGNED);
	set_rule(m, rule);
}

/* For an instruction that has no operand in its opcode. */
static void run_extended(struct cfi_machine *m, uint8_t opcode)
{
	uint16_t column;
	switch (opcode) {
	case DW_CFA_set_loc:
		advance_to(m, cfi_read_address(m->section, m->fde, &m->code));
		break;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		advance_by(m, cursor_uint(&m->code, 1U << (opcode - DW_CFA_advance_loc1)));
		break;
	case DW_CFA_MIPS_advance_loc8:
		advance_by(m, cursor_u64(&m->code));
		break;
	case DW_CFA_def_cfa:
		column = read_column(m);
		define_cfa(m, column, (int64_t)cursor_uleb(&m->code));
		break;
	case DW_CFA_def_cfa_sf:
		column = read_column(m);
		define_cfa(m, column, read_factored(m, true));
		break;
	case DW_CFA_def_cfa_register:
		define_cfa(m, read_column(m), m->now.cfa_offset);
		break;
	case DW_CFA_def_cfa_offset:
		define_cfa_offset(m, (int64_t)cursor_uleb(&m->code));
		break;
	case DW_CFA_def_cfa_offset_sf:
		define_cfa_offset(m, read_factored(m, true));
		break;
	case DW_CFA_def_cfa_expression:
		m->now.cfa = read_expression(m, 0, SYMD_EXPRESSION);
		break;
	case DW_CFA_restore_extended:
		restore_rule(m, read_column(m));
		break;
	case DW_CFA_remember_state:
		if (m->remembered_count == MAX_REMEMBERED)
			m->problem = "it remembers too many states";
		else
			copy_state(&m->remembered[m->remembered_count++], &m->now);
		break;
	case DW_CFA_restore_state:
		if (m->remembered_count == 0)
			m->problem = "it restores a state that it did not remember";
		else
			copy_state(&m->now, &m->remembered[--m->remembered_count]);
		break;
	case DW_CFA_AARCH64_negate_ra_state: /* SPARC gives the number another meaning */
	case CFA_AARCH64_NEGATE_RA_STATE_WITH_PC:
		m->now.flags ^= SYMD_SIGNED_RETURN;
		if (m->section->target.machine != EM_AARCH64)
			m->problem = UNKNOWN_INSTRUCTION;
		break;
	case DW_CFA_GNU_args_size:
		cursor_uleb(&m->code);
		break;
	case DW_CFA_nop:
		break;
	default:
		run_register(m, opcode);
	}
}

static void run(struct cfi_machine *m, struct cursor code)
{
	m->code = code;
	while (cursor_left(&m->code) && !m->problem && m->location < m->end) {
		uint8_t opcode = cursor_u8(&m->code);
		uint8_t operand = opcode & SHORT_OPERAND;
		if (opcode >= DW_CFA_restore)
			restore_rule(m, operand);
		else if (opcode >= DW_CFA_offset)
			set_rule(m,
				 (struct symd_register_rule){operand, SYMD_AT_OFFSET,
							     .operand = read_factored(m, false)});
		else if (opcode >= DW_CFA_advance_loc)
			advance_by(m, operand);
		else
			run_extended(m, opcode);
	}
	if (m->code.overrun)
		m->problem = "it ends inside an instruction";
}

int cfi_add_rows(const struct cfi_section *section, const struct cfi_fde *fde, uint64_t start,
		 uint64_t end, struct unwind_builder *builder, struct symd_error *err)
{
	/* Its states are large, and only what is in use of them is ever read. */
	struct cfi_machine m;
	memset(&m, 0, offsetof(struct cfi_machine, now.registers));
	m.section = section;
	m.fde = fde;
	m.builder = builder;
	m.location = fde->start;
	m.start = start;
	m.end = end;
	m.now.flags = fde->is_signal_frame ? SYMD_SIGNAL_FRAME : 0;
	m.initial.count = 0;

	run(&m, fde->initial_instructions);
	copy_state(&m.initial, &m.now);
	run(&m, fde->instructions);
	if (m.problem) {
		unwind_builder_add(builder, MIN(MAX(m.location, start), end), NULL);
		return fail(err, EBADMSG, "%s", m.problem);
	}
	if (m.location < end)
		advance_to(&m, end);
	return 0;
}
