/* An address goes to the piece of highest rank, whichever unit that comes from. The emitter keeps
 * two promises by which that piece can be known from a few units:
 *
 * - A function that its symbol confirms, and that its unit claims, outranks all that is not both.
 *   So if the units that claim an address give it such a piece, no other unit matters.
 * - A unit emits nothing outside its claims and its survey. That settles the other addresses, at
 *   the price of reading every line program once. */
#include "convert/dwarf/early.h"

#include "convert/builders/parallel.h"

#define NO_UNIT SIZE_MAX

struct asked_address {
	uint64_t elf_addr; /* first, as the key */
	uint64_t rank;     /* of the best piece so far; 0 for none */
	size_t first_unit; /* of those that claim it, or NO_UNIT */
};

struct inquiry {
	struct crew *crew;
	ARRAY(struct asked_address) open; /* those that a further unit could change, sorted */
	bool *is_chosen;                  /* for each unit */
	ARRAY(size_t) chosen;
	struct task_queue queue;
	span_array surveyed[MAX_THREADS];
};

static void inquiry_clear(struct inquiry *inquiry)
{
	free(inquiry->open.items);
	free(inquiry->is_chosen);
	free(inquiry->chosen.items);
	for (size_t i = 0; i < MAX_THREADS; i++)
		free(inquiry->surveyed[i].items);
}

/* How many of the open addresses lie below `elf_addr`. */
static size_t count_below(const struct inquiry *inquiry, uint64_t elf_addr)
{
	return elf_addr ? count_keys_up_to(inquiry->open.items, inquiry->open.count,
					   sizeof(*inquiry->open.items), elf_addr - 1)
			: 0;
}

static void choose_unit(struct inquiry *inquiry, size_t unit_index)
{
	if (!inquiry->is_chosen[unit_index])
		inquiry->chosen.items[inquiry->chosen.count++] = unit_index;
	inquiry->is_chosen[unit_index] = true;
}

/* Chooses the unit of each span that holds an open address. */
static void choose_units(struct inquiry *inquiry, const span_array *spans)
{
	ARRAY_FOREACH(span, spans)
		if (count_below(inquiry, span->start) < count_below(inquiry, span->end))
			choose_unit(inquiry, span->value);
}

static void choose_first_units(struct inquiry *inquiry, const span_array *claims)
{
	struct asked_address *open = inquiry->open.items;
	ARRAY_FOREACH(span, claims) {
		size_t i = count_below(inquiry, span->start);
		for (; i < inquiry->open.count && open[i].elf_addr < span->end; i++)
			open[i].first_unit = MIN(open[i].first_unit, span->value);
	}
	ARRAY_FOREACH(address, &inquiry->open)
		if (address->first_unit != NO_UNIT)
			choose_unit(inquiry, address->first_unit);
}

static void convert_some(void *context, unsigned thread)
{
	struct inquiry *inquiry = context;
	for (size_t i; task_queue_take(&inquiry->queue, &i);)
		worker_convert(&inquiry->crew->workers[thread], inquiry->chosen.items[i]);
}

/* False if one of them has a problem. */
static bool convert_chosen(struct inquiry *inquiry)
{
	size_t count = inquiry->chosen.count;
	inquiry->queue = (struct task_queue){.count = count};
	run_in_parallel((unsigned)MIN(inquiry->crew->count, count), convert_some, inquiry);

	bool is_sound = !crew_failed(inquiry->crew);
	ARRAY_FOREACH(unit, &inquiry->chosen)
		is_sound &= !inquiry->crew->module->outcomes.items[*unit].problem;
	inquiry->chosen.count = 0;
	return is_sound;
}

static void rank_addresses(struct inquiry *inquiry, const struct line_builder *builder)
{
	struct asked_address *open = inquiry->open.items;
	ARRAY_FOREACH(piece, &builder->pieces) {
		size_t i = count_below(inquiry, piece->start);
		for (; i < inquiry->open.count && open[i].elf_addr < piece->end; i++)
			open[i].rank = MAX(open[i].rank, piece->rank);
	}
}

/* Hundreds of units may claim an inline function, but the first wins if it has the best evidence.
 */
static bool is_won_by_first_unit(const struct asked_address *address)
{
	return address->first_unit != NO_UNIT &&
	       address->rank >= lowest_claimed_rank(EVIDENCE_PREFERRED_SYMBOL, address->first_unit);
}

static bool is_won_by_claim(const struct asked_address *address)
{
	return address->rank & RANK_IS_CLAIMED;
}

static void close_addresses(struct inquiry *inquiry, bool (*is_won)(const struct asked_address *))
{
	for (unsigned i = 0; inquiry->open.count && i < inquiry->crew->count; i++)
		rank_addresses(inquiry, &inquiry->crew->builders[i]);

	size_t kept = 0;
	ARRAY_FOREACH(address, &inquiry->open)
		if (!is_won(address))
			inquiry->open.items[kept++] = *address;
	inquiry->open.count = kept;
}

static void survey_some(void *context, unsigned thread)
{
	struct inquiry *inquiry = context;
	for (size_t i; task_queue_take(&inquiry->queue, &i);)
		if (!inquiry->crew->module->outcomes.items[i].is_done)
			worker_survey(&inquiry->crew->workers[thread], i,
				      &inquiry->surveyed[thread]);
}

/* A unit that is done is not surveyed, so there is no telling where its problem lies. */
static bool take_survey(struct inquiry *inquiry, struct survey *survey)
{
	const struct crew *crew = inquiry->crew;
	for (size_t i = 0; i < crew->module->units.count; i++)
		if (crew->module->outcomes.items[i].problem)
			return false;

	inquiry->queue = (struct task_queue){.count = crew->module->units.count};
	run_in_parallel(crew->count, survey_some, inquiry);
	for (unsigned i = 0; i < crew->count; i++)
		ARRAY_FOREACH(span, &inquiry->surveyed[i])
			if (!array_push(&survey->spans, *span))
				return false;
	survey->is_done = true;
	return true;
}

static bool settle(struct inquiry *inquiry, struct survey *survey)
{
	const span_array *claims = &inquiry->crew->module->claims.spans;
	choose_first_units(inquiry, claims);
	if (!convert_chosen(inquiry))
		return false;
	close_addresses(inquiry, is_won_by_first_unit);

	choose_units(inquiry, claims);
	if (!convert_chosen(inquiry))
		return false;
	close_addresses(inquiry, is_won_by_claim);
	if (inquiry->open.count == 0)
		return true;

	if (!survey->is_done && !take_survey(inquiry, survey))
		return false;
	choose_units(inquiry, &survey->spans);
	return convert_chosen(inquiry);
}

bool early_answer(struct crew *crew, struct survey *survey, const struct question *question)
{
	size_t unit_count = crew->module->units.count;
	SCOPED(inquiry) inquiry = {.crew = crew, .is_chosen = calloc(unit_count, sizeof(bool))};
	if (!inquiry.is_chosen || !array_reserve(&inquiry.chosen, unit_count) ||
	    !array_reserve(&inquiry.open, question->count + 1))
		return false;
	for (size_t i = 0; i < question->count; i++)
		inquiry.open.items[inquiry.open.count++] = (struct asked_address){
			.elf_addr = question->elf_addrs[i], .first_unit = NO_UNIT};
	if (!settle(&inquiry, survey))
		return false;

	SCOPED(part_writer) writer =
		part_writer_start(question->fd, PART_LINES, files_build_id(crew->module->files));
	line_builders_write_at(crew->builders, crew->count, question->elf_addrs, question->count,
			       &writer);
	return part_writer_finish(&writer, NULL) >= 0;
}
