#include "pprof/symbolize.h"

#include "base/text.h"
#include "render/print.h"

struct pprof_mapping {
	uint64_t fields[MAPPING_BUILD_ID + 1];
	bool is_opened;             /* not until a location needs it */
	struct symd_module *module; /* NULL if it has none */
	bool has_names;             /* that we gave */
	bool has_lines;
};

void pprof_symbolizer_clear(struct pprof_symbolizer *p)
{
	free(p->strings.items);
	free(p->mappings.items);
	int_map_clear(&p->mapping_positions);
	free(p->locations.items);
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

/* ---- First pass: the tables ---- */

static int note_table_entry(struct pprof_symbolizer *p, const struct pprof_field *field,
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
		struct pprof_mapping mapping = {0};
		if (!read_fields(field->body, mapping.fields, COUNT_OF(mapping.fields)))
			return not_a_profile(p, err);
		uint64_t *position = int_map_at(&p->mapping_positions,
						add_saturating(mapping.fields[MAPPING_ID], 1));
		kept = position && array_push(&p->mappings, mapping);
		if (kept)
			*position = p->mappings.count;
	}
	return kept ? 0 : fail_memory(err, "reading a profile");
}

/* ---- Second pass: the addresses ---- */

static int open_mapping(struct pprof_symbolizer *p, struct pprof_mapping *mapping,
			struct symd_error *err)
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
	mapping->is_opened = true;
	return p->open(p->context, buffer_text(&path), buffer_bytes(&build_id), &mapping->module,
		       err);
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

static int note_location(struct pprof_symbolizer *p, const struct pprof_field *field,
			 struct symd_error *err)
{
	uint64_t fields[LOCATION_LINE + 1];
	if (field->number != PROFILE_LOCATION)
		return 0;
	if (!read_fields(field->body, fields, COUNT_OF(fields)))
		return not_a_profile(p, err);

	p->bare_count += !fields[LOCATION_LINE];
	uint64_t position =
		int_map_get(&p->mapping_positions, add_saturating(fields[LOCATION_MAPPING_ID], 1));
	struct pprof_mapping *mapping =
		position && !fields[LOCATION_LINE] ? &p->mappings.items[position - 1] : NULL;
	int r = mapping && !mapping->is_opened ? open_mapping(p, mapping, err) : 0;
	if (r < 0)
		return r;

	bool is_asked = mapping && mapping->module;
	if (!array_push(&p->locations, is_asked ? mapping : NULL) ||
	    (is_asked && !array_push(&p->addresses, address_in(mapping, fields[LOCATION_ADDRESS]))))
		return fail_memory(err, "reading a profile");
	return 0;
}

static int scan(struct pprof_symbolizer *p,
		int (*note)(struct pprof_symbolizer *, const struct pprof_field *,
			    struct symd_error *),
		struct symd_error *err)
{
	struct cursor c = cursor_over(p->input, false);
	int r = 0;
	for (struct pprof_field field; r == 0 && pprof_next_field(&c, &field);)
		r = note(p, &field, err);
	if (r == 0 && (c.overrun || !p->strings.count || p->strings.items->size))
		return not_a_profile(p, err);
	return r;
}

/* ---- Writing ---- */

static void add_lines(struct pprof_symbolizer *p, struct pprof_mapping *mapping,
		      const struct symd_answer *answer, struct buffer *location)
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
static void write_fields(struct pprof_symbolizer *p, unsigned number,
			 const struct symd_answer *answers)
{
	SCOPED(buffer) message = {0};
	struct cursor c = cursor_over(p->input, false);
	size_t i = 0;
	for (struct pprof_field field; pprof_next_field(&c, &field);) {
		if (field.number != number)
			continue;
		buffer_append(&message, field.body.data, field.body.size);
		if (number == PROFILE_LOCATION && p->locations.items[i])
			add_lines(p, p->locations.items[i], answers++, &message);
		if (number == PROFILE_MAPPING && p->mappings.items[i].has_names)
			pprof_put_symbolized(&message, p->mappings.items[i].has_lines);
		pprof_put_message(&p->writer.out, number, &message);
		i++;
	}
}

int pprof_list_addresses(struct pprof_symbolizer *p, struct symd_error *err)
{
	int r = scan(p, note_table_entry, err);
	return r < 0 ? r : scan(p, note_location, err);
}

/* The old strings go first, so that they keep their indexes. */
int pprof_write_symbolized(struct pprof_symbolizer *p, const struct symd_answer *answers,
			   struct buffer *out, struct symd_error *err)
{
	struct cursor c = cursor_over(p->input, false);
	for (struct pprof_field field; pprof_next_field(&c, &field);)
		if (field.number != PROFILE_LOCATION && field.number != PROFILE_MAPPING)
			buffer_append(&p->writer.out, field.whole.data, field.whole.size);
	p->writer.string_count = p->strings.count;
	write_fields(p, PROFILE_LOCATION, answers);
	write_fields(p, PROFILE_MAPPING, NULL);
	return pprof_finish(&p->writer, out, err);
}
