/* Puts seeded random changes to a JIT table and to a model that has a slot for every address.
 * usage: jit_model SEED LONGEST_SYMBOL BASE_ADDRESS */
#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "checks.h"

#define SPAN 40000
#define STEPS 60000

struct model {
	uint32_t owners[SPAN]; /* the step that added the symbol at each address; 0 for none */
	struct {
		size_t start, size;
		uint32_t name;
	} symbols[STEPS + 1];
	uint64_t base;
	uint64_t random;
	struct symd_jit *jit;
};

static size_t random_below(struct model *m, size_t limit)
{
	m->random = m->random * 6364136223846793005 + 1442695040888963407;
	return (m->random >> 33) % limit;
}

static void fill(struct model *m, size_t start, size_t size, uint32_t step, uint32_t name)
{
	m->symbols[step].start = start;
	m->symbols[step].size = size;
	m->symbols[step].name = name;
	for (size_t i = start; i < start + size; i++)
		m->owners[i] = step;
}

static void compare(const struct model *m, size_t at)
{
	const struct symd_jit_symbol *found = symd_jit_find(m->jit, m->base + at);
	uint32_t step = m->owners[at];
	EXPECT(!found == !step);
	if (!found)
		return;
	EXPECT(found->start == m->base + m->symbols[step].start &&
	       found->size == m->symbols[step].size);
	EXPECT(strtoul(found->name, NULL, 10) == m->symbols[step].name);
	const struct symd_jit_line *line = symd_jit_line_at(found, m->base + at);
	size_t offset = at - m->symbols[step].start;
	EXPECT(offset == 0 ? !line
			   : line->line == (offset < 3 ? 10 : 30) &&
				     strcmp(line->file, found->name) == 0);
}

static void compare_listing(const struct model *m)
{
	size_t listed = 0, owned = 0;
	struct symd_range range = {0};
	for (const struct symd_jit_symbol *symbol; (symbol = symd_jit_next(m->jit, &range));)
		for (uint64_t address = range.start; address < range.end; address++, listed++)
			EXPECT(symd_jit_find(m->jit, address) == symbol);
	for (size_t at = 0; at < SPAN; at++)
		owned += m->owners[at] != 0;
	EXPECT(listed == owned);
}

static void add(struct model *m, size_t start, size_t size, uint32_t step)
{
	char name[16];
	snprintf(name, sizeof(name), "%u", step);
	const struct symd_jit_line lines[] = {{3, name, 30, 0}, {1, name, 10, 0}};
	EXPECT(symd_jit_add(m->jit,
			    &(struct symd_jit_symbol){m->base + start, size, name, NULL, lines, 2},
			    NULL) == 0);
	fill(m, start, size, step, step);
}

static void move(struct model *m, size_t from, uint32_t step)
{
	uint32_t old = m->owners[from];
	size_t size = m->symbols[old].size, to = random_below(m, SPAN - size);
	bool starts_there = old && m->symbols[old].start == from;
	EXPECT(symd_jit_move(m->jit, m->base + from, m->base + to, NULL) ==
	       (starts_there ? 0 : -ENOENT));
	if (!starts_there)
		return;
	for (size_t i = from; i < from + size; i++)
		m->owners[i] = m->owners[i] == old ? 0 : m->owners[i];
	fill(m, to, size, step, m->symbols[old].name);
}

static void change(struct model *m, size_t longest, uint32_t step)
{
	size_t kind = random_below(m, 1000);
	size_t size = random_below(m, kind == 0 ? SPAN / 4 : longest + 1);
	size_t start = random_below(m, SPAN - size);
	if (kind < 100) {
		EXPECT(symd_jit_remove(m->jit, m->base + start, m->base + start + size, NULL) == 0);
		fill(m, start, size, 0, 0);
	} else if (kind < 300) {
		move(m, m->owners[start] && kind % 4 ? m->symbols[m->owners[start]].start : start,
		     step);
	} else {
		/* The first steps go up through the addresses, as most compilers do. */
		add(m, step < 1000 && longest < 20 ? step * longest : start, size, step);
	}
	compare(m, random_below(m, SPAN));
}

int main(int argc, char **argv)
{
	struct model *m = calloc(1, sizeof(*m));
	EXPECT(argc == 4 && m && (m->jit = symd_jit_new()));
	m->random = strtoull(argv[1], NULL, 0);
	m->base = strtoull(argv[3], NULL, 0);
	for (uint32_t step = 1; step <= STEPS; step++) {
		change(m, strtoul(argv[2], NULL, 0), step);
		for (size_t at = 0; step % 10000 == 0 && at < SPAN; at++)
			compare(m, at);
	}
	compare_listing(m);
	symd_jit_free(m->jit);
	free(m);
	return 0;
}
