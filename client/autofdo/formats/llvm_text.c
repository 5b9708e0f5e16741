#include "autofdo/formats/llvm_text.h"

#include "base/text.h"

#define BLANKS " \t"
#define DIGITS "0123456789"

struct llvm_parser {
	struct profile *profile;
	/* A function, and the inlined calls within it that the last line lay in. */
	struct node *open[PROFILE_MAX_DEPTH + 1];
	size_t open_count;
};

/* Takes ":COUNT" off the end of the `*length` bytes of `text`, which must leave a name. */
static bool cut_count(const char *text, size_t *length, uint64_t *ret)
{
	const char *colon = memrchr(text, ':', *length);
	if (!colon || colon == text ||
	    !count_parse(colon + 1, (size_t)(text + *length - colon - 1), ret))
		return false;
	*length = (size_t)(colon - text);
	return true;
}

static bool take_number(const char **text, uint64_t *ret)
{
	size_t length = strspn(*text, DIGITS);
	*text += length;
	return count_parse(*text - length, length, ret);
}

static bool take_location(const char **text, struct location *ret)
{
	uint64_t offset, discriminator = 0;
	if (!take_number(text, &offset))
		return false;
	bool has_dot = **text == '.';
	*text += has_dot;
	if (has_dot && !take_number(text, &discriminator))
		return false;
	if (**text != ':' || offset > UINT16_MAX || discriminator > UINT32_MAX)
		return false;
	*text += 1 + strspn(*text + 1, BLANKS);
	*ret = (struct location){(uint32_t)offset, (uint32_t)discriminator};
	return true;
}

static int parse_function(struct llvm_parser *parser, const char *text, struct symd_error *err)
{
	size_t length = strlen(text);
	uint64_t total, head;
	if (!cut_count(text, &length, &head) || !cut_count(text, &length, &total))
		return fail(err, EBADMSG, "expected FUNCTION:TOTAL:HEAD, not '%.60s'", text);

	struct profile *profile = parser->profile;
	struct node *function = profile_function(profile, profile_intern(profile, text, length));
	count_add(&function->count, total);
	count_add(&function->head, head);
	parser->open[0] = function;
	parser->open_count = 1;
	return 0;
}

static int parse_call(struct llvm_parser *parser, struct location location, const char *text,
		      struct symd_error *err)
{
	size_t length = strlen(text);
	uint64_t total;
	if (!cut_count(text, &length, &total))
		return fail(err, EBADMSG, "expected COUNT or FUNCTION:TOTAL, not '%.60s'", text);
	if (parser->open_count == COUNT_OF(parser->open))
		return fail(err, E2BIG, "inlined calls are nested past the limit of %d",
			    PROFILE_MAX_DEPTH);

	struct profile *profile = parser->profile;
	struct node *call = profile_call(profile, parser->open[parser->open_count - 1], location,
					 profile_intern(profile, text, length));
	count_add(&call->count, total);
	parser->open[parser->open_count++] = call;
	return 0;
}

/* A name can hold blanks and colons, so it goes on until a word ends in ":COUNT". */
static int parse_targets(struct profile *profile, struct node *line, const char *text,
			 struct symd_error *err)
{
	const char *name = text + strspn(text, BLANKS);
	for (const char *word = name; *word;) {
		size_t word_length = strcspn(word, BLANKS), length = word_length;
		const char *next = word + word_length + strspn(word + word_length, BLANKS);
		uint64_t count;
		if (cut_count(word, &length, &count)) {
			uint32_t target =
				profile_intern(profile, name, (size_t)(word - name) + length);
			count_add(&profile_target(profile, line, target)->count, count);
			name = next;
		}
		word = next;
	}
	return *name ? fail(err, EBADMSG, "expected TARGET:COUNT, not '%.60s'", name) : 0;
}

static int parse_body(struct llvm_parser *parser, size_t depth, const char *text,
		      struct symd_error *err)
{
	if (depth > parser->open_count)
		return fail(err, EBADMSG,
			    "it is indented, but no function or inlined call holds it");
	if (*text == '!')
		return fail(err, ENOTSUP,
			    "'%.60s' is of a pseudo-probe or context-sensitive "
			    "profile, which is not supported",
			    text);

	struct location location;
	const char *rest = text;
	if (!take_location(&rest, &location))
		return fail(
			err, EBADMSG,
			"expected OFFSET[.DISCRIMINATOR]: with an offset below 65536, not '%.60s'",
			text);

	parser->open_count = depth;
	uint64_t count;
	size_t length = strcspn(rest, BLANKS);
	if (!count_parse(rest, length, &count))
		return parse_call(parser, location, rest, err);

	struct node *line = profile_line(parser->profile, parser->open[depth - 1], location);
	count_add(&line->count, count);
	return parse_targets(parser->profile, line, rest + length, err);
}

static int parse_line(struct llvm_parser *parser, char *line, size_t length, struct symd_error *err)
{
	if (strlen(line) != length)
		return fail(err, EBADMSG,
			    "it is not text; `llvm-profdata merge --sample --text` "
			    "converts LLVM's binary formats");
	while (length && strchr(BLANKS, line[length - 1]))
		line[--length] = '\0';

	size_t depth = strspn(line, " ");
	if (depth == length || line[depth] == '#')
		return 0;
	if (line[depth] == '\t')
		return fail(err, EBADMSG, "indent with one space for each level, not with tabs");
	return depth ? parse_body(parser, depth, line + depth, err)
		     : parse_function(parser, line, err);
}

int llvm_text_read(struct profile *profile, struct line_reader *reader, struct symd_error *err)
{
	struct llvm_parser parser = {.profile = profile};
	int r;
	do {
		size_t length;
		for (char *line; (line = line_reader_next(reader, &length));)
			if ((r = parse_line(&parser, line, length, err)) < 0)
				return fail_within(err, r, "%s, line %zu", reader->name,
						   reader->number);
	} while ((r = line_reader_fill(reader, err)) > 0);
	return r < 0 ? r : profile_check(profile, err);
}

void append_location(struct buffer *out, struct location location)
{
	text_append_decimal(out, location.offset);
	if (location.discriminator) {
		buffer_append_char(out, '.');
		text_append_decimal(out, location.discriminator);
	}
}

static void append_counted_name(struct buffer *out, const struct profile *profile,
				const struct node *node)
{
	text_append_escaped(out, node_name(profile, node));
	buffer_append_char(out, ':');
	text_append_decimal(out, node->count);
}

void append_targets(struct buffer *out, const struct profile *profile, const struct node *line)
{
	CHILDREN_FOREACH(target, line) {
		buffer_append_char(out, ' ');
		append_counted_name(out, profile, target);
	}
}

static void append_body(struct buffer *out, const struct profile *profile,
			const struct node *function, size_t depth)
{
	CHILDREN_FOREACH(child, function) {
		for (size_t i = 0; i < depth; i++)
			buffer_append_char(out, ' ');
		append_location(out, child->location);
		buffer_append_text(out, ": ");
		if (child->kind == NODE_LINE) {
			text_append_decimal(out, child->count);
			append_targets(out, profile, child);
			buffer_append_char(out, '\n');
		} else {
			append_counted_name(out, profile, child);
			buffer_append_char(out, '\n');
			append_body(out, profile, child, depth + 1);
		}
	}
}

int llvm_text_write(struct profile *profile, struct buffer *out, struct symd_error *err)
{
	profile_sort(profile, BY_LOCATION);
	int r = profile_check(profile, err);
	if (r < 0)
		return r;

	CHILDREN_FOREACH(function, &profile->root) {
		append_counted_name(out, profile, function);
		buffer_append_char(out, ':');
		text_append_decimal(out, function->head);
		buffer_append_char(out, '\n');
		append_body(out, profile, function, 1);
	}
	return 0;
}
