#include "libsymd/jit/jit_unwind.h"

#include <sys/mman.h>

#include "base/io.h"
#include "base/sort.h"
#include "elf/jit_frames.h"

void jit_records_clear(struct jit_records *records)
{
	ARRAY_FOREACH(record, &records->all)
		free((*record)->rows.items);
	free(records->all.items);
	int_map_clear(&records->by_hash);
	arena_clear(&records->arena);
}

static bool record_equals(const struct jit_record *record, struct bytes eh_frame,
			  uint32_t code_size)
{
	return record->code_size == code_size && record->eh_frame.size == eh_frame.size &&
	       memcmp(record->eh_frame.data, eh_frame.data, eh_frame.size) == 0;
}

const struct jit_record *jit_records_add(struct jit_records *records, struct bytes eh_frame,
					 uint32_t code_size)
{
	uint64_t hash = hash_bytes(eh_frame.data, eh_frame.size) + 2 * (uint64_t)code_size;
	uint64_t *position = int_map_at(&records->by_hash, hash | 1);
	if (!position)
		return NULL;
	if (*position && record_equals(records->all.items[*position - 1], eh_frame, code_size))
		return records->all.items[*position - 1];

	struct jit_record *record = arena_alloc(&records->arena, sizeof(*record));
	const char *copy = arena_string(&records->arena, eh_frame.data, eh_frame.size);
	if (!record || !copy || !array_push(&records->all, record))
		return NULL;
	*record = (struct jit_record){.eh_frame = bytes_of(copy, eh_frame.size),
				      .code_size = code_size};
	*position = records->all.count;
	return record;
}

const struct symd_rule *jit_record_rule(const struct jit_record *record, uint64_t offset)
{
	const struct jit_row *rows = record->rows.items;
	size_t count = count_keys_up_to(rows, record->rows.count, sizeof(*rows), offset);
	return count && rows[count - 1].rule.source ? &rows[count - 1].rule : NULL;
}

/* ---- Converting ---- */

/* Where a record's code lies in the file that is made for the indexer. */
struct placed_record {
	struct jit_record *record;
	uint64_t elf_addr;
};

/* The two arrays run in parallel, and hold the records whose rows are not all read yet. */
struct record_batch {
	struct jit_records *records;
	struct symd *symd;
	struct symd_module *module;
	struct symd_result *result;
	size_t count;
	struct placed_record *placed;
	struct symd_address *next_rows;
};

static void record_batch_clear(struct record_batch *batch)
{
	symd_result_free(batch->result);
	symd_module_close(batch->module);
	free(batch->placed);
	free(batch->next_rows);
}

static int out_of_memory(struct symd_error *err)
{
	return fail_memory(err, "converting them");
}

static int open_module(struct record_batch *batch, struct symd_error *err)
{
	SCOPED(buffer) section = {0};
	uint64_t elf_addr = JIT_FRAMES_BASE;
	for (size_t i = 0; i < batch->count; i++) {
		const struct jit_record *record = batch->placed[i].record;
		struct jit_frames_header header = {.elf_addr = elf_addr,
						   .code_size = record->code_size,
						   .eh_frame_size =
							   (uint32_t)record->eh_frame.size};
		buffer_append(&section, &header, sizeof(header));
		buffer_append(&section, record->eh_frame.data, record->eh_frame.size);
		batch->placed[i].elf_addr = elf_addr;
		elf_addr += record->code_size;
	}

	SCOPED(buffer) file = {0};
	jit_frames_write(&file, batch->records->machine, buffer_bytes(&section),
			 elf_addr - JIT_FRAMES_BASE);
	if (section.failed || file.failed)
		return out_of_memory(err);
	AUTO_CLOSE int fd = memfd_create("jit-frames", MFD_CLOEXEC);
	if (fd < 0 || write_all(fd, file.data, file.size) < 0)
		return fail_errno(err, "cannot copy them");
	return symd_module_open_fd(batch->symd, fd, NULL, SYMD_PART_UNWIND, &batch->module, err);
}

/* Appends the entry's expression, if it has one, and makes it refer to that copy. */
static void move_expression(const struct symd_rule *rule, struct symd_register_rule *entry,
			    struct buffer *expressions)
{
	if (!entry->expression_size)
		return;
	size_t offset = expressions->size;
	buffer_append(expressions, rule->expressions + entry->operand, entry->expression_size);
	entry->operand = (int64_t)offset;
}

static bool copy_rule(struct arena *arena, const struct symd_rule *rule, struct symd_rule *ret)
{
	struct symd_register_rule *registers =
		arena_array(arena, rule->register_count, sizeof(*registers));
	if (!registers)
		return false;

	SCOPED(buffer) expressions = {0};
	*ret = *rule;
	move_expression(rule, &ret->cfa, &expressions);
	for (size_t i = 0; i < rule->register_count; i++) {
		registers[i] = rule->registers[i];
		move_expression(rule, &registers[i], &expressions);
	}
	ret->registers = registers;
	const char *text = buffer_text(&expressions);
	if (expressions.failed)
		return false;
	ret->expressions = (const uint8_t *)arena_string(arena, text, expressions.size);
	return ret->expressions != NULL;
}

static int add_row(struct jit_records *records, struct placed_record placed,
		   const struct symd_rule_answer *answer, struct symd_error *err)
{
	if (answer->status != SYMD_OK || answer->end <= answer->elf_addr)
		return fail(err, ENODATA, "%s",
			    answer->reason ? answer->reason : symd_status_name(answer->status));

	struct jit_row row = {.offset = answer->elf_addr - placed.elf_addr};
	bool is_its_own = answer->rule && answer->rule->source == SYMD_FROM_EH_FRAME;
	if ((is_its_own && !copy_rule(&records->arena, answer->rule, &row.rule)) ||
	    !array_push(&placed.record->rows, row))
		return out_of_memory(err);
	return 0;
}

/* Reads one more row of each record, and drops those that have no further one. */
static int read_next_rows(struct record_batch *batch, struct symd_error *err)
{
	const struct symd_rule_answer *answers;
	int r = symd_unwind_rules(batch->symd, batch->next_rows, batch->count, batch->result,
				  &answers, err);
	size_t kept = 0;
	for (size_t i = 0; r == 0 && i < batch->count; i++) {
		struct placed_record placed = batch->placed[i];
		r = add_row(batch->records, placed, &answers[i], err);
		if (answers[i].end - placed.elf_addr < placed.record->code_size) {
			batch->placed[kept] = placed;
			batch->next_rows[kept++].address = answers[i].end;
		}
	}
	batch->count = kept;
	return r;
}

int jit_records_convert(struct jit_records *records, struct symd *symd, struct symd_error *err)
{
	size_t first = records->converted_count;
	size_t count = records->all.count - first;
	records->converted_count = records->all.count;
	SCOPED(record_batch) batch = {
		.records = records,
		.symd = symd,
		.result = symd_result_new(),
		.count = count,
		.placed = calloc(count, sizeof(*batch.placed)),
		.next_rows = calloc(count, sizeof(*batch.next_rows)),
	};
	if (!batch.result || !batch.placed || !batch.next_rows)
		return out_of_memory(err);

	for (size_t i = 0; i < count; i++)
		batch.placed[i].record = records->all.items[first + i];
	int r = open_module(&batch, err);
	for (size_t i = 0; i < count; i++)
		batch.next_rows[i] = (struct symd_address){.module = batch.module,
							   .address = batch.placed[i].elf_addr};
	while (r == 0 && batch.count)
		r = read_next_rows(&batch, err);

	/* A record's last row would stand for all that was not read. */
	for (size_t i = first; r < 0 && i < records->all.count; i++)
		records->all.items[i]->rows.count = 0;
	return r;
}
