#include "convert/dwarf/reader/line_table.h"

#include <dwarf.h>

struct line_machine {
	struct line_table *table;
	struct line_header *header;
	const span_array *code;
	struct line_row state;
	size_t first_row; /* of the sequence that is being read */
	bool failed;      /* to allocate */
};

static bool touches_code(const span_array *code, uint64_t start, uint64_t end)
{
	size_t before = count_keys_up_to(code->items, code->count, sizeof(*code->items), end - 1);
	return before && code->items[before - 1].end > start;
}

/* The last row that was added only marks the end. */
static void close_sequence(struct line_machine *m)
{
	struct line_table *table = m->table;
	size_t count = table->rows.count - m->first_row;
	struct sequence sequence = {.first_row = m->first_row, .row_count = count - 1};
	if (count >= 2) {
		sequence.start = table->rows.items[m->first_row].start;
		sequence.end = array_last(&table->rows)->start;
		sequence.is_live = spans_find(m->code, sequence.start) != NULL;
	}

	if (count >= 2 && touches_code(m->code, sequence.start, sequence.end))
		m->failed |= !array_push(&table->sequences, sequence);
	else
		table->rows.count = m->first_row;
	m->first_row = table->rows.count;
}

static ALWAYS_INLINE void add_row(struct line_machine *m)
{
	struct line_table *table = m->table;
	struct line_row row = m->state;
	m->state.discriminator = 0;
	row.first_file = row.file;
	row.first_line = row.line;

	if (table->rows.count > m->first_row) {
		const struct line_row *last = array_last(&table->rows);
		if (last->start == row.start) {
			row.first_file = last->first_file;
			row.first_line = last->first_line;
			table->rows.count--;
		} else if (UNLIKELY(last->start > row.start)) {
			close_sequence(m);
		}
	}
	m->failed |= !array_push(&table->rows, row);
}

/* Saturating, so that the rows after a tombstone of -1 do not wrap around into the code. */
static void advance(struct line_machine *m, uint64_t instructions)
{
	m->state.start = add_saturating(m->state.start, instructions * m->header->instruction_size);
}

static void run_extended(struct line_machine *m, struct cursor *program)
{
	struct cursor c = cursor_slice(program, cursor_uleb(program));
	switch (cursor_u8(&c)) {
	case DW_LNE_end_sequence:
		add_row(m);
		close_sequence(m);
		m->state = (struct line_row){.file = 1, .line = 1};
		break;
	case DW_LNE_set_address:
		m->state.start = cursor_uint(&c, cursor_left(&c));
		break;
	case DW_LNE_set_discriminator:
		m->state.discriminator = (uint32_t)cursor_uleb(&c);
		break;
	case DW_LNE_define_file:
		m->failed |= !line_header_add_file(m->header, cursor_string(&c), &c);
		break;
	default:
		break;
	}
}

static ALWAYS_INLINE void run_standard(struct line_machine *m, uint8_t opcode, struct cursor *c)
{
	switch (opcode) {
	case DW_LNS_copy:
		add_row(m);
		break;
	case DW_LNS_advance_pc:
		advance(m, cursor_uleb(c));
		break;
	case DW_LNS_advance_line:
		m->state.line += (uint32_t)cursor_sleb(c);
		break;
	case DW_LNS_set_file:
		m->state.file = (uint32_t)cursor_uleb(c);
		break;
	case DW_LNS_set_column:
		m->state.column = (uint32_t)cursor_uleb(c);
		break;
	case DW_LNS_const_add_pc:
		advance(m, (255U - m->header->opcode_base) / m->header->line_range);
		break;
	case DW_LNS_fixed_advance_pc:
		m->state.start = add_saturating(m->state.start, cursor_u16(c));
		break;
	case 0:
		run_extended(m, c);
		break;
	default:
		for (unsigned i = m->header->operand_counts.data[opcode - 1]; i > 0; i--)
			cursor_uleb(c);
	}
}

/* False if the program ends inside an instruction. */
static bool run(struct line_machine *m)
{
	const struct line_header *header = m->header;
	struct cursor c = header->program;
	while (cursor_left(&c)) {
		uint8_t opcode = cursor_u8(&c);
		if (opcode < header->opcode_base) {
			run_standard(m, opcode, &c);
			continue;
		}
		unsigned special = opcode - header->opcode_base;
		advance(m, special / header->line_range);
		m->state.line +=
			(uint32_t)(header->line_base + (int)(special % header->line_range));
		add_row(m);
	}
	close_sequence(m);
	return !c.overrun;
}

int line_table_read(struct line_table *table, struct line_header *header, const span_array *code,
		    struct symd_error *err)
{
	struct line_machine m = {
		.table = table, .header = header, .code = code, .state = {.file = 1, .line = 1}};
	table->rows.count = 0;
	table->sequences.count = 0;
	bool is_whole = run(&m);
	m.failed |= !sort_by_key(table->sequences.items, table->sequences.count,
				 sizeof(struct sequence));
	if (m.failed || !is_whole) {
		table->sequences.count = 0;
		return m.failed ? fail_memory(err, "reading a line program")
				: fail(err, EBADMSG, "its line program is damaged");
	}

	uint64_t reach = 0;
	ARRAY_FOREACH(sequence, &table->sequences) {
		reach = MAX(reach, sequence->end);
		sequence->reach = reach;
	}
	return 0;
}

struct line_row *sequence_find(const struct line_table *table, const struct sequence *sequence,
			       uint64_t elf_addr)
{
	struct line_row *rows = table->rows.items + sequence->first_row;
	return rows + count_keys_up_to(rows, sequence->row_count, sizeof(*rows), elf_addr) - 1;
}
