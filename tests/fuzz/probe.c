#include "base/arena.h"
#include "base/hash.h"
#include "fuzz.h"
#include "index/symbolize.h"
#include "unwind/rules.h"

#define MAX_QUERIES 256
#define STACK_ADDR 0x10000

struct probe {
	struct symd_module *index;
	struct symd_address queries[MAX_QUERIES];
	size_t count;
	uint64_t hash;
};

static void note(struct probe *probe, uint64_t value)
{
	probe->hash = (probe->hash ^ value) * 0x9e3779b97f4a7c15 + 1;
}

static void note_text(struct probe *probe, const char *text)
{
	note(probe, text ? hash_bytes(text, strlen(text)) : 0);
}

static void ask_about(struct probe *probe, uint64_t address, uint32_t flags)
{
	if (probe->count < MAX_QUERIES)
		probe->queries[probe->count++] =
			(struct symd_address){probe->index, address, flags};
}

static void choose_addresses(struct probe *probe)
{
	const struct part *symbols = probe->index->parts[PART_SYMBOLS];
	for (uint32_t i = 1; symbols && i < MIN(symbols->symbols.symbols.count, 16); i++)
		for (uint32_t step = 0; step < 8; step++)
			ask_about(probe, symbol_start(&symbols->symbols, i) + step * step,
				  step % 3 ? 0 : step);

	const struct part *unwind = probe->index->parts[PART_UNWIND];
	for (uint64_t address = 0, rows = 0; unwind && rows < 64 && address != UINT64_MAX; rows++) {
		ask_about(probe, address, 0);
		address = unwind_part_row_at(&unwind->unwind, address).end;
	}
	for (unsigned bit = 0; bit < 64; bit++)
		ask_about(probe, ((uint64_t)1 << bit) + 0x40, 0);
	ask_about(probe, UINT64_MAX, 0);
}

static bool find_by_name(struct probe *probe, const char *name)
{
	AUTO_FREE match_array matches = {0};
	if (!symbols_find(&probe->index->parts[PART_SYMBOLS]->symbols, bytes_of(name, strlen(name)),
			  0, &matches))
		return false;
	ARRAY_FOREACH(match, &matches) {
		note(probe, match->elf_addr);
		note_text(probe, match->version);
	}
	return true;
}

static bool symbolize(struct probe *probe)
{
	SCOPED(answers) answers = {0};
	if (index_symbolize(probe->queries, probe->count, SYMD_DEMANGLE, &answers, NULL) < 0)
		return false;

	ARRAY_FOREACH(frame, &answers.frames) {
		note_text(probe, frame->function);
		note_text(probe, frame->file);
		note(probe, frame->line);
	}
	ARRAY_FOREACH(answer, &answers.answers) {
		note(probe, answer->status);
		note_text(probe, answer->reason);
		if (answer->symbol_name && !find_by_name(probe, answer->symbol_name))
			return false;
	}
	return true;
}

static bool note_call_sites(struct probe *probe, uint64_t elf_addr, uint32_t flags)
{
	SCOPED(arena) arena = {0};
	struct symd_call_sites found;
	if (!index_find_call_sites(&(struct symd_address){probe->index, elf_addr, flags}, &arena,
				   &found))
		return false;
	note(probe, found.entry_addr);
	for (size_t i = 0; i < found.site_count; i++) {
		note(probe, found.sites[i].target_addr);
		note_text(probe, found.sites[i].target_name);
	}
	return true;
}

static bool find_call_sites(struct probe *probe)
{
	const struct part *whole = probe->index->parts[PART_CALL_SITES];
	if (!whole)
		return true;
	const struct call_sites_part *part = &whole->call_sites;
	bool ok = note_call_sites(probe, 0, SYMD_RETURN_ADDRESS);
	for (size_t i = 0; ok && i < MIN(part->calls.count, 16); i++)
		ok = note_call_sites(probe, *part->base + table_get(&part->calls, i, SITE_KEY) - 1,
				     SYMD_RETURN_ADDRESS);
	for (size_t i = 0; ok && i < MIN(part->tail_calls.count, 16); i++)
		ok = note_call_sites(
			probe, *part->base + table_get(&part->tail_calls, i, SITE_KEY) - 1, 0);
	return ok;
}

static void step(struct probe *probe, const struct indexed_rule *found)
{
	uint64_t stack[64];
	struct thread thread = {
		.memory = {.stack_addr = STACK_ADDR, .stack = stack, .stack_size = sizeof(stack)},
		.registers = {.pc = found->elf_addr, .known = UINT64_MAX},
	};
	for (size_t i = 0; i < COUNT_OF(stack); i++)
		stack[i] = STACK_ADDR + 8 * i;
	for (size_t i = 0; i < SYMD_MAX_REGISTERS; i++)
		thread.registers.values[i] = STACK_ADDR + 8 * i;

	struct symd_rule rule = indexed_rule_view(found);
	note(probe, step_by_answer(&thread, SYMD_OK, &rule, 0));
	note(probe, thread.registers.pc);
}

uint64_t probe_index(struct symd_module *index)
{
	struct probe probe = {.index = index};
	choose_addresses(&probe);
	if (!symbolize(&probe) || !find_call_sites(&probe))
		return 0;

	struct indexed_rule found[MAX_QUERIES];
	index_find_rules(probe.queries, probe.count, found);
	for (size_t i = 0; i < probe.count; i++)
		if (found[i].part && found[i].rule != UNWIND_NO_RULE)
			step(&probe, &found[i]);
	return probe.hash | 1;
}
