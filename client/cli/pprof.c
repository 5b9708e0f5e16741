#include "pprof/pprof.h"

#include "base/text.h"
#include "cli/binaries.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/print.h"

struct mapping {
	uint64_t fields[MAPPING_BUILD_ID + 1];
	struct binary *binary; /* NULL until a location needs it */
	bool has_names;        /* that we gave */
	bool has_lines;
};

struct location {
	struct mapping *mapping; /* NULL unless it is to be looked up */
};

struct profile {
	struct cli *cli;
	const char *name;
	struct buffer input;
	ARRAY(struct bytes) strings;
	ARRAY(struct mapping) mappings;
	struct int_map mapping_places; /* an id + 1 to a position + 1 */
	ARRAY(struct location) locations;
	ARRAY(struct symd_address) addresses;
	size_t bare_count; /* locations without lines */
	size_t named_count;
	struct binaries binaries;
	struct pprof_writer writer;
};

static void profile_clear(struct profile *p)
{
	buffer_clear(&p->input);
	free(p->strings.items);
	free(p->mappings.items);
	int_map_clear(&p->mapping_places);
	free(p->locations.items);
	free(p->addresses.items);
	binaries_clear(&p->binaries);
	pprof_writer_clear(&p->writer);
}

static int not_a_profile(const struct profile *p, struct symd_error *err)
{
	return fail(err, EBADMSG, "%s is not a pprof profile, or is cut short", p->name);
}

/* Fills `fields` by their numbers; a message counts as 1. False if `message` is damaged. */
static bool read_fields(struct bytes message, uint64_t *fields, size_t count)
{
	struct cursor c = cursor_over(message, false);
	memset(fields, 0, count * sizeof(*fields));
	for (struct pprof_field field; pprof_next_field(&c, &field);)
		if (field.number < count)
			fields[field.number] = field.body.data ? 1 : field.value;
	return !c.overrun;
}

/* ---- First pass: the tables ---- */

static int note_table_entry(struct profile *p, const struct pprof_field *field,
			    struct symd_error *err)
{
	bool kept = true;
	if (field->number == PROFILE_STRING) {
		kept = array_push(&p->strings, field->body);
	} else if (field->number == PROFILE_FUNCTION) {
		uint64_t function[FUNCTION_ID + 1];
		if (!read_fields(field->body, function, COUNT_OF(function)))
			return not_a_profile(p, err);
		p->writer.last_function_id = MAX(p->writer.last_function_id, function[FUNCTION_ID]);
	} else if (field->number == PROFILE_MAPPING) {
		struct mapping mapping = {0};
		if (!read_fields(field->body, mapping.fields, COUNT_OF(mapping.fields)))
			return not_a_profile(p, err);
		uint64_t *place = int_map_at(&p->mapping_places,
					     add_saturating(mapping.fields[MAPPING_ID], 1));
		if ((kept = place && array_push(&p->mappings, mapping)))
			*place = p->mappings.count;
	}
	return kept ? 0 : fail_memory(err, "reading a profile");
}

/* ---- Second pass: the addresses ---- */

static int open_mapping(struct profile *p, struct mapping *mapping, struct symd_error *err)
{
	uint64_t file = mapping->fields[MAPPING_FILE], id = mapping->fields[MAPPING_BUILD_ID];
	if (MAX(file, id) >= p->strings.count)
		return not_a_profile(p, err);

	SCOPED(buffer) path = {0};
	SCOPED(buffer) hex = {0};
	SCOPED(buffer) build_id = {0};
	buffer_append(&path, p->strings.items[file].data, p->strings.items[file].size);
	buffer_append(&hex, p->strings.items[id].data, p->strings.items[id].size);
	/* Go has build ids of its own kind too. */
	if (!text_parse_hex(buffer_text(&hex), &build_id))
		build_id.size = 0;
	struct binary_name name = {buffer_text(&path), .build_id = buffer_bytes(&build_id)};
	return binaries_open_current(&p->binaries, &name, &mapping->binary, err);
}

/* A mapping that has no range stands for a program at the addresses of its ELF file. */
static struct symd_address address_in(const struct mapping *mapping, uint64_t address)
{
	const uint64_t *fields = mapping->fields;
	bool is_placed = fields[MAPPING_START] ||
			 (fields[MAPPING_LIMIT] && fields[MAPPING_LIMIT] != UINT64_MAX);
	return (struct symd_address){mapping->binary->module,
				     address - fields[MAPPING_START] + fields[MAPPING_FILE_OFFSET],
				     is_placed ? SYMD_FILE_OFFSET : 0};
}

static int note_location(struct profile *p, const struct pprof_field *field, struct symd_error *err)
{
	uint64_t fields[LOCATION_LINE + 1];
	if (field->number != PROFILE_LOCATION)
		return 0;
	if (!read_fields(field->body, fields, COUNT_OF(fields)))
		return not_a_profile(p, err);

	p->bare_count += !fields[LOCATION_LINE];
	uint64_t place =
		int_map_get(&p->mapping_places, add_saturating(fields[LOCATION_MAPPING_ID], 1));
	struct mapping *mapping =
		place && !fields[LOCATION_LINE] ? &p->mappings.items[place - 1] : NULL;
	int r = mapping && !mapping->binary ? open_mapping(p, mapping, err) : 0;
	if (r < 0)
		return r;

	struct location location = {mapping && mapping->binary && mapping->binary->module ? mapping
											  : NULL};
	if (!array_push(&p->locations, location) ||
	    (location.mapping &&
	     !array_push(&p->addresses, address_in(mapping, fields[LOCATION_ADDRESS]))))
		return fail_memory(err, "reading a profile");
	return 0;
}

static int scan(struct profile *p,
		int (*note)(struct profile *, const struct pprof_field *, struct symd_error *),
		struct symd_error *err)
{
	struct cursor c = cursor_over(buffer_bytes(&p->input), false);
	int r = 0;
	for (struct pprof_field field; r == 0 && pprof_next_field(&c, &field);)
		r = note(p, &field, err);
	if (r == 0 && (c.overrun || !p->strings.count || p->strings.items->size))
		return not_a_profile(p, err);
	return r;
}

/* ---- Writing ---- */

static void add_lines(struct profile *p, struct mapping *mapping, const struct symd_answer *answer,
		      struct buffer *location)
{
	for (uint32_t i = 0; i < answer->frame_count; i++) {
		struct symd_frame frame = answer->frames[i];
		frame.function = frame_function(answer, i);
		pprof_put_line(&p->writer, location, &frame);
		mapping->has_names = true;
		mapping->has_lines |= frame.line != 0;
	}
	p->named_count += answer->frame_count > 0;
}

/* Copies the fields of one number, in their order, with what we have to add to each. */
static void write_fields(struct profile *p, unsigned number, const struct symd_answer *answers)
{
	SCOPED(buffer) message = {0};
	struct cursor c = cursor_over(buffer_bytes(&p->input), false);
	size_t i = 0;
	for (struct pprof_field field; pprof_next_field(&c, &field);) {
		if (field.number != number)
			continue;
		buffer_append(&message, field.body.data, field.body.size);
		if (number == PROFILE_LOCATION && p->locations.items[i].mapping)
			add_lines(p, p->locations.items[i].mapping, answers++, &message);
		if (number == PROFILE_MAPPING && p->mappings.items[i].has_names)
			pprof_put_symbolized(&message, p->mappings.items[i].has_lines);
		pprof_put_message(&p->writer.out, number, &message);
		i++;
	}
}

/* The old strings go first, so that they keep their indexes. */
static void write_profile(struct profile *p, const struct symd_answer *answers)
{
	struct cursor c = cursor_over(buffer_bytes(&p->input), false);
	for (struct pprof_field field; pprof_next_field(&c, &field);)
		if (field.number != PROFILE_LOCATION && field.number != PROFILE_MAPPING)
			buffer_append(&p->writer.out, field.whole.data, field.whole.size);
	p->writer.string_count = p->strings.count;
	write_fields(p, PROFILE_LOCATION, answers);
	write_fields(p, PROFILE_MAPPING, NULL);
}

static int symbolize(struct profile *p, uint32_t flags, struct symd_error *err)
{
	struct cli *cli = p->cli;
	const struct symd_answer *answers;
	AUTO_CLOSE int fd = cli_open_input(cli->args[0], err);
	int r = fd < 0 ? fd : pprof_read(fd, p->name, &p->input, err);
	if (r < 0 || (r = scan(p, note_table_entry, err)) < 0 ||
	    (r = scan(p, note_location, err)) < 0 || (r = cli_connect(cli, err)) < 0 ||
	    (r = symd_symbolize(cli->symd, p->addresses.items, p->addresses.count, flags,
				cli->result, &answers, err)) < 0)
		return r;
	write_profile(p, answers);
	return pprof_finish(&p->writer, &cli->out, err);
}

static int run(struct cli *cli, struct symd_error *err)
{
	bool mangled = false;
	const char *output = NULL;
	const struct cli_option options[] = {
		{"output", "OUT", "write here, which may be FILE itself", 'o', .text = &output},
		{"no-demangle", NULL, "leave C++ and Rust names as they are linked",
		 .flag = &mangled},
		{0},
	};
	cli_parse(cli, options);
	if (!output && isatty(STDOUT_FILENO))
		cli_usage_error(cli, "a profile is not for a terminal; name a file with -o");

	SCOPED(profile) p = {cli, cli_input_name(cli->args[0]), .binaries = {cli}};
	int r = symbolize(&p, mangled ? 0 : SYMD_DEMANGLE, err);
	if (r < 0 || (r = cli_redirect(cli, output, err)) < 0)
		cli->out.size = 0;
	else if (p.named_count < p.bare_count)
		cli_warn(cli, "%zu of %zu locations have no name", p.bare_count - p.named_count,
			 p.locations.count);
	return r;
}

const struct command pprof_command = {
	.name = "pprof",
	.operands = "FILE",
	.summary = "symbolize a pprof profile",
	.details = "Gives functions, inlined calls and source lines to the locations of a\n"
		   "profile that have none, and keeps everything else in it. FILE may be\n"
		   "gzipped, or \"-\". The output is gzipped.\n",
	.examples =
		"  symctl pprof -o named.pb.gz cpu.pb.gz && go tool pprof -top named.pb.gz\n"
		"  symctl pprof --binary build/app --sysroot /mnt/prod - < heap.pb > heap.pb.gz\n",
	.min_operands = 1,
	.max_operands = 1,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_BINARIES | TAKES_RPC,
	.run = run,
};
