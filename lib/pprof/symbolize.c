#include "pprof/symbolize.h"

#include "base/text.h"
#include "render/print.h"

#define BATCH_SIZE 16384

struct pprof_mapping {
	uint64_t fields[MAPPING_BUILD_ID + 1];
	bool is_opened;             /* not until a location needs it */
	struct symd_module *module; /* NULL if it has none */
	bool has_names;             /* that we gave */
	bool has_lines;
};

void pprof_symbolizer_clear(struct pprof_symbolizer *p)
{
	int_map_clear(&p->texts);
	free(p->mappings.items);
	int_map_clear(&p->mapping_positions);
	int_map_clear(&p->first_mappings);
	free(p->addresses.items);
	pprof_writer_clear(&p->writer);
}

static int not_a_profile(const struct pprof_symbolizer *p, struct symd_error *err)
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

/* ---- The tables ---- */

static int note_mapping(struct pprof_symbolizer *p, struct bytes body, struct symd_error *err)
{
	struct pprof_mapping mapping = {0};
	const uint64_t *fields = mapping.fields;
	if (!read_fields(body, mapping.fields, COUNT_OF(mapping.fields)))
		return not_a_profile(p, err);
	if (p->mappings.count == PPROF_MAX_MAPPINGS)
		return fail(err, E2BIG, "%s is past the limit of %d mappings", p->name,
			    PPROF_MAX_MAPPINGS);

	uint64_t *position =
		int_map_at(&p->mapping_positions, add_saturating(fields[MAPPING_ID], 1));
	if (!position || !array_push(&p->mappings, mapping) ||
	    !int_map_at(&p->texts, add_saturating(fields[MAPPING_FILE], 1)) ||
	    !int_map_at(&p->texts, add_saturating(fields[MAPPING_BUILD_ID], 1)))
		return fail_memory(err, "reading a profile");
	*position = p->mappings.count;
	return 0;
}

static int note_table_entry(struct pprof_symbolizer *p, const struct pprof_field *field,
			    struct symd_error *err)
{
	if (field->number == PROFILE_MAPPING)
		return note_mapping(p, field->body, err);
	if (field->number == PROFILE_STRING && p->string_count++ == 0 && field->body.size)
		return not_a_profile(p, err);
	if (field->number == PROFILE_FUNCTION) {
		uint64_t function[PPROF_FUNCTION_ID + 1];
		if (!read_fields(field->body, function, COUNT_OF(function)))
			return not_a_profile(p, err);
		p->writer.last_function_id =
			MAX(p->writer.last_function_id, function[PPROF_FUNCTION_ID]);
	}
	return 0;
}

/* The old strings go first, so that they keep their indexes. */
static void copy_unchanged_fields(struct pprof_symbolizer *p)
{
	struct cursor c = cursor_over(p->input, false);
	for (struct pprof_field field; pprof_next_field(&c, &field);) {
		if (field.number != PROFILE_LOCATION && field.number != PROFILE_MAPPING)
			buffer_append(&p->writer.out, field.whole.data, field.whole.size);
		if (field.number != PROFILE_STRING)
			continue;
		uint64_t key = ++p->writer.string_count;
		struct int_map_slot *text = p->texts.count ? int_map_probe(&p->texts, key) : NULL;
		if (text && text->key)
			text->value = (uint64_t)(field.whole.data - p->input.data) + 1;
	}
}

int pprof_begin(struct pprof_symbolizer *p, struct symd_error *err)
{
	struct cursor c = cursor_over(p->input, false);
	for (struct pprof_field field; pprof_next_field(&c, &field);) {
		int r = note_table_entry(p, &field, err);
		if (r < 0)
			return r;
	}
	if (c.overrun || !p->string_count)
		return not_a_profile(p, err);
	copy_unchanged_fields(p);
	p->batch = bytes_of(p->input.data, 0);
	return 0;
}

/* ---- The addresses ---- */

/* Appends a string that a mapping has. What is longer than any path is cut. */
static void append_text(const struct pprof_symbolizer *p, uint64_t index, struct buffer *out)
{
	struct cursor c = cursor_over(p->input, false);
	cursor_skip(&c, int_map_get(&p->texts, index + 1) - 1);
	struct pprof_field field;
	if (pprof_next_field(&c, &field))
		buffer_append(out, field.body.data, MIN(field.body.size, PATH_MAX));
}

static int open_file(struct pprof_symbolizer *p, struct pprof_mapping *mapping,
		     struct symd_error *err)
{
	if (p->first_mappings.count > PPROF_MAX_FILES)
		return fail(err, E2BIG, "%s is past the limit of %d files to symbolize", p->name,
			    PPROF_MAX_FILES);
	SCOPED(buffer) path = {0};
	SCOPED(buffer) hex = {0};
	SCOPED(buffer) build_id = {0};
	append_text(p, mapping->fields[MAPPING_FILE], &path);
	append_text(p, mapping->fields[MAPPING_BUILD_ID], &hex);
	/* Go has build ids of its own kind too. */
	if (!text_parse_hex(buffer_text(&hex), &build_id))
		build_id.size = 0;
	return p->open(p->context, buffer_text(&path), buffer_bytes(&build_id), &mapping->module,
		       err);
}

static int open_mapping(struct pprof_symbolizer *p, struct pprof_mapping *mapping,
			struct symd_error *err)
{
	uint64_t file = mapping->fields[MAPPING_FILE], id = mapping->fields[MAPPING_BUILD_ID];
	if (MAX(file, id) >= p->string_count)
		return not_a_profile(p, err);
	uint64_t *first = int_map_at(&p->first_mappings, (file << 32 | id) + 1);
	if (!first)
		return fail_memory(err, "reading a profile");

	mapping->is_opened = true;
	if (*first) {
		mapping->module = p->mappings.items[*first - 1].module;
		return 0;
	}
	*first = (uint64_t)(mapping - p->mappings.items) + 1;
	return open_file(p, mapping, err);
}

/* A mapping that has no range stands for a program at the addresses of its ELF file. */
static struct symd_address address_in(const struct pprof_mapping *mapping, uint64_t address)
{
	const uint64_t *fields = mapping->fields;
	bool is_placed = fields[MAPPING_START] ||
			 (fields[MAPPING_LIMIT] && fields[MAPPING_LIMIT] != UINT64_MAX);
	return (struct symd_address){.module = mapping->module,
				     .address = address - fields[MAPPING_START] +
						fields[MAPPING_FILE_OFFSET],
				     .flags = is_placed ? SYMD_FILE_OFFSET : 0};
}

/* NULL if the location with these fields has lines already, or no mapping. */
static struct pprof_mapping *mapping_to_ask(const struct pprof_symbolizer *p,
					    const uint64_t *fields)
{
	uint64_t position =
		int_map_get(&p->mapping_positions, add_saturating(fields[LOCATION_MAPPING_ID], 1));
	return position && !fields[LOCATION_LINE] ? &p->mappings.items[position - 1] : NULL;
}

static int note_location(struct pprof_symbolizer *p, struct bytes body, struct symd_error *err)
{
	uint64_t fields[LOCATION_LINE + 1];
	if (!read_fields(body, fields, COUNT_OF(fields)))
		return not_a_profile(p, err);

	p->location_count++;
	p->bare_count += !fields[LOCATION_LINE];
	struct pprof_mapping *mapping = mapping_to_ask(p, fields);
	int r = mapping && !mapping->is_opened ? open_mapping(p, mapping, err) : 0;
	if (r < 0 || !mapping || !mapping->module)
		return r;
	if (!array_push(&p->addresses, address_in(mapping, fields[LOCATION_ADDRESS])))
		return fail_memory(err, "reading a profile");
	return 0;
}

/* ---- Writing ---- */

static void add_lines(struct pprof_symbolizer *p, struct pprof_mapping *mapping,
		      const struct symd_answer *answer, const struct symd_answer *linked,
		      struct buffer *location)
{
	/* A module can gain a part between two lookups. */
	bool is_linked = linked && linked->frame_count == answer->frame_count;
	for (uint32_t i = 0; i < answer->frame_count; i++) {
		struct symd_frame frame = answer->frames[i];
		frame.function = frame_function(answer, i);
		pprof_put_line(&p->writer, location, &frame,
			       is_linked ? frame_function(linked, i) : NULL);
		mapping->has_names = true;
		mapping->has_lines |= frame.line != 0;
	}
	p->named_count += answer->frame_count > 0;
}

void pprof_take_answers(struct pprof_symbolizer *p, const struct symd_answer *answers,
			const struct symd_answer *linked)
{
	SCOPED(buffer) lines = {0};
	struct cursor c = cursor_over(p->batch, false);
	for (struct pprof_field field; pprof_next_field(&c, &field);) {
		if (field.number != PROFILE_LOCATION)
			continue;
		uint64_t fields[LOCATION_LINE + 1];
		read_fields(field.body, fields, COUNT_OF(fields));
		struct pprof_mapping *mapping = mapping_to_ask(p, fields);
		if (mapping && mapping->module)
			add_lines(p, mapping, answers++, linked ? linked++ : NULL, &lines);
		pprof_put_extended(&p->writer.out, PROFILE_LOCATION, field.body, &lines);
	}
}

static void write_mappings(struct pprof_symbolizer *p)
{
	SCOPED(buffer) flags = {0};
	const struct pprof_mapping *mapping = p->mappings.items;
	struct cursor c = cursor_over(p->input, false);
	for (struct pprof_field field; pprof_next_field(&c, &field);) {
		if (field.number != PROFILE_MAPPING)
			continue;
		if (mapping->has_names)
			pprof_put_symbolized(&flags, mapping->has_lines);
		pprof_put_extended(&p->writer.out, PROFILE_MAPPING, field.body, &flags);
		mapping++;
	}
}

int pprof_next_batch(struct pprof_symbolizer *p, struct symd_error *err)
{
	if (p->writer.out.size >= 2 * PPROF_MAX_SIZE)
		return fail(err, E2BIG, "with its names, %s is past the limit of %zu MiB", p->name,
			    2 * PPROF_MAX_SIZE / MIB);
	const uint8_t *start = p->batch.data + p->batch.size, *end = p->input.data + p->input.size;
	if (start == end) {
		write_mappings(p);
		return 0;
	}

	p->addresses.count = 0;
	struct cursor c = cursor_over(bytes_of(start, (size_t)(end - start)), false);
	struct pprof_field field;
	size_t batch_size = p->batch_size ? p->batch_size : BATCH_SIZE;
	while (p->addresses.count < batch_size && pprof_next_field(&c, &field)) {
		int r = field.number == PROFILE_LOCATION ? note_location(p, field.body, err) : 0;
		if (r < 0)
			return r;
	}
	p->batch = bytes_of(start, (size_t)(c.at - start));
	return 1;
}
