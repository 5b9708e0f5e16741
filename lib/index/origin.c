#include "index/origin.h"

static bool agree(uint64_t a, uint64_t b)
{
	return !a || !b || !((a ^ b) & ~CODE_HAS_BASE);
}

/* Damage can change the symbols, so they count only where the code itself cannot be compared. */
bool code_matches(const struct code_fingerprint *a, const struct code_fingerprint *b)
{
	if (code_is_breakpad(a) || code_is_breakpad(b))
		return !((a->segments | a->layout | b->segments | b->layout) & CODE_HAS_BASE);
	if (a->code && b->code && (a->code != b->code || !(a->code & CODE_IS_SAMPLED)))
		return a->code == b->code;
	if (!(a->code && b->code) && !agree(a->segments, b->segments))
		return false;
	return agree(a->layout, b->layout) && agree(a->rewrite, b->rewrite) &&
	       agree(a->symbols, b->symbols);
}

bool code_gives_way(const struct code_fingerprint *code, const struct code_fingerprint *other)
{
	return code_is_breakpad(code) && !code_matches(code, other);
}

bool code_is_known(const struct code_fingerprint *code)
{
	return code->segments || code->layout;
}

void code_complete(struct code_fingerprint *code, const struct code_fingerprint *other)
{
	if (code_is_breakpad(other) && code_is_known(code))
		return;
	if (code_is_breakpad(code) && code_is_known(other))
		code->layout = 0;
	*code = (struct code_fingerprint){
		.code = code->code ? code->code : other->code,
		.segments = code->segments ? code->segments : other->segments,
		.layout = code->layout ? code->layout : other->layout,
		.rewrite = code->rewrite ? code->rewrite : other->rewrite,
		.symbols = code->symbols || code->segments ? code->symbols : other->symbols,
	};
}

#define KEY_MARK "\377symd-k"

void module_key_append(struct buffer *out, struct bytes build_id,
		       const struct code_fingerprint *code)
{
	buffer_append(out, build_id.data, build_id.size);
	if (code_is_known(code)) {
		buffer_append(out, code, sizeof(*code));
		buffer_append(out, KEY_MARK, sizeof(KEY_MARK));
	}
}

struct bytes module_key_split(struct bytes key, struct code_fingerprint *ret_code)
{
	*ret_code = (struct code_fingerprint){0};
	if (key.size <= sizeof(*ret_code) + sizeof(KEY_MARK) ||
	    memcmp(key.data + key.size - sizeof(KEY_MARK), KEY_MARK, sizeof(KEY_MARK)) != 0)
		return key;
	key.size -= sizeof(*ret_code) + sizeof(KEY_MARK);
	memcpy(ret_code, key.data + key.size, sizeof(*ret_code));
	return key;
}

static int compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

int grade_compare(const struct source_grade *a, const struct source_grade *b)
{
	int order = compare(b->damage_count, a->damage_count);
	return order ? order : compare(a->substance, b->substance);
}

uint32_t inputs_implied(uint32_t inputs)
{
	/* Go's own table says nothing that its DWARF does not. */
	if (inputs & INPUT_DWARF)
		inputs |= INPUT_GOPCLNTAB;
	if (inputs & INPUT_SYMTAB)
		inputs |= INPUT_SYMTAB_GLOBALS;
	/* A symbol file is made of the ELF files. */
	if (inputs & INPUT_SYMTAB_GLOBALS)
		inputs |= INPUT_BREAKPAD_SYMBOLS;
	if (inputs & INPUT_GOPCLNTAB)
		inputs |= INPUT_BREAKPAD_LINES;
	if (inputs & INPUT_BINARY)
		inputs |= INPUT_BREAKPAD_CFI;
	return inputs;
}

bool inputs_cover(uint32_t inputs, uint32_t others)
{
	return (inputs_implied(inputs) & others) == others;
}

struct part_rank rank_of(const struct part_header *header, const struct part_chunk *chunks,
			 const struct part_origin *origin)
{
	struct part_rank rank = {
		.revision = header->revision,
		.inputs = header->inputs,
		.wanted_count = header->wanted_count,
		.checksum = header->checksum,
		.is_graded = origin->digest != 0,
		.grades = {origin->grades[SOURCE_MAIN], origin->grades[SOURCE_OTHER]},
	};
	for (const struct part_chunk *c = chunks; c < chunks + header->chunk_count; c++)
		if (strncmp(c->id, CHUNK_ORIGIN, sizeof(c->id)) != 0 &&
		    strncmp(c->id, CHUNK_NOTES, sizeof(c->id)) != 0)
			rank.detail += c->size;
	return rank;
}

static uint64_t damage_count(const struct part_rank *rank)
{
	return rank->grades[SOURCE_MAIN].damage_count + rank->grades[SOURCE_OTHER].damage_count;
}

/* Damage can hide that a side file is needed, so it counts before the files that are wanted. */
bool rank_improves_on(const struct part_rank *rank, const struct part_rank *old)
{
	bool covers = inputs_cover(rank->inputs, old->inputs);
	if (!covers || !inputs_cover(old->inputs, rank->inputs))
		return covers;

	bool graded = rank->is_graded && old->is_graded;
	const int orders[] = {
		graded ? grade_compare(&rank->grades[SOURCE_MAIN], &old->grades[SOURCE_MAIN])
		       : compare(damage_count(old), damage_count(rank)),
		compare(old->wanted_count, rank->wanted_count),
		compare(rank->revision, old->revision),
		graded ? grade_compare(&rank->grades[SOURCE_OTHER], &old->grades[SOURCE_OTHER]) : 0,
		compare(rank->detail, old->detail),
		compare(rank->is_graded, old->is_graded),
		compare(rank->checksum, old->checksum),
	};
	for (size_t i = 0; i < COUNT_OF(orders); i++)
		if (orders[i])
			return orders[i] > 0;
	return false;
}
