#include "autofdo/formats/samples.h"

#include <ctype.h>
#include <inttypes.h>

#include "autofdo/formats/counts.h"
#include "base/line_reader.h"
#include "base/text.h"

bool pair_counts_add(struct pair_counts *counts, uint64_t from, uint64_t to, uint64_t count)
{
	if (count == 0)
		return true;

	const uint64_t key[] = {from, to};
	uint32_t position = intern_record(&counts->positions, key, sizeof(key));
	if (counts->positions.data.failed)
		return false;
	if (position == counts->pairs.count)
		return array_push(&counts->pairs, (struct counted_pair){from, to, count});
	count_add(&counts->pairs.items[position].count, count);
	return true;
}

static void pair_counts_clear(struct pair_counts *counts)
{
	free(counts->pairs.items);
	interner_clear(&counts->positions);
}

void samples_clear(struct samples *samples)
{
	pair_counts_clear(&samples->ranges);
	pair_counts_clear(&samples->addresses);
	pair_counts_clear(&samples->branches);
}

struct samples_parser {
	struct samples *samples;
	uint64_t base;
	/* Of the current block: its kind, once it has a line; and how many are still to come. */
	struct pair_counts *kind;
	uint64_t left;
};

struct word {
	const char *start;
	size_t length;
};

static struct word trimmed(const char *start, const char *end)
{
	while (start < end && isspace((unsigned char)*start))
		start++;
	while (start < end && isspace((unsigned char)end[-1]))
		end--;
	return (struct word){start, (size_t)(end - start)};
}

static bool parse_address(const char *start, const char *end, uint64_t *ret)
{
	struct word word = trimmed(start, end);
	return text_parse_address(word.start, word.length, ret);
}

/* Returns where a line of that form counts, or NULL if it has none of the forms. */
static struct pair_counts *parse_pair(struct samples *samples, struct word line,
				      struct counted_pair *ret)
{
	const char *colon = memchr(line.start, ':', line.length);
	if (!colon)
		return NULL;

	struct word count = trimmed(colon + 1, line.start + line.length);
	const char *dash = memchr(line.start, '-', (size_t)(colon - line.start));
	bool is_branch = dash && dash[1] == '>';
	if (!count_parse(count.start, count.length, &ret->count) ||
	    !parse_address(line.start, dash ? dash : colon, &ret->from) ||
	    !parse_address(dash ? dash + 1 + is_branch : line.start, colon, &ret->to))
		return NULL;
	if (!dash)
		return &samples->addresses;
	return is_branch ? &samples->branches : &samples->ranges;
}

static int begin_block(struct samples_parser *parser, uint64_t size, struct symd_error *err)
{
	if (parser->left)
		return fail(err, EBADMSG, "the block before lacks %" PRIu64 " of its lines",
			    parser->left);
	parser->kind = NULL;
	parser->left = size;
	return 0;
}

static int parse_line(struct samples_parser *parser, struct word line, struct symd_error *err)
{
	uint64_t size;
	if (line.length == 0 || line.start[0] == '#')
		return 0;
	if (memchr(line.start, '\0', line.length))
		return fail(err, EBADMSG, "it is not UTF-8 text; a recording goes with --perf");
	if (line.start[0] == '[')
		return fail(err, ENOTSUP, "context-sensitive samples are not supported");
	if (count_parse(line.start, line.length, &size))
		return begin_block(parser, size, err);

	struct counted_pair pair;
	struct pair_counts *kind = parse_pair(parser->samples, line, &pair);
	if (!kind)
		return fail(err, EBADMSG,
			    "expected FROM-TO:COUNT, ADDRESS:COUNT or FROM->TO:COUNT, not '%.*s'",
			    (int)MIN(line.length, 60), line.start);
	if (parser->left == 0 || (parser->kind && parser->kind != kind))
		return fail(err, EBADMSG, "expected %s",
			    parser->left ? "a line like the one before, as the block has not ended"
					 : "the number of lines in the next block");
	if (kind == &parser->samples->ranges && pair.from > pair.to)
		return fail(err, EBADMSG, "the range ends before it starts");

	parser->kind = kind;
	parser->left--;
	return pair_counts_add(kind, pair.from - parser->base, pair.to - parser->base, pair.count)
		       ? 0
		       : fail_memory(err, "counting samples");
}

int samples_read_text(struct samples *samples, int fd, const char *name, uint64_t base,
		      struct symd_error *err)
{
	SCOPED(line_reader) reader = {.fd = fd, .name = name};
	struct samples_parser parser = {.samples = samples, .base = base};
	int r;
	while ((r = line_reader_fill(&reader, err)) > 0) {
		size_t length;
		for (const char *line; (line = line_reader_next(&reader, &length));)
			if ((r = parse_line(&parser, trimmed(line, line + length), err)) < 0)
				return fail_within(err, r, "%s, line %zu", name, reader.number);
	}
	if (r == 0 && parser.left)
		return fail(err, EBADMSG,
			    "%s, line %zu: the file ends, but its last block lacks %" PRIu64
			    " of its lines",
			    name, reader.number, parser.left);
	return r;
}
