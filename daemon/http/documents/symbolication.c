/* POST /symbolicate/v5, Mozilla's API. Each job has a "memoryMap" of [name, debug id], and "stacks"
 * of [index in that, offset from the module's start]. Either number may be -1, for none. */
#include "base/debug_id.h"
#include "daemon/http/documents/document.h"
#include "daemon/requests/handlers/batch.h"

#define PAGE_BYTES 4096

/* One for all the entries of all the jobs that say the same. */
struct library {
	const char *name;
	const char *debug_id;
	const char *key;      /* "NAME/DEBUG_ID" */
	size_t wanted_number; /* 1 more than its index among the document's modules; or 0 */
	const struct stack_set *written_for;
};

struct stack_entry {
	const struct library *library; /* or NULL */
	int64_t offset;
};

struct listed_stack {
	struct stack_entry *entries;
	size_t count;
};

/* What Mozilla calls a job. */
struct stack_set {
	struct library **libraries;
	size_t library_count;
	struct listed_stack *stacks;
	size_t stack_count;
};

struct stack_sets {
	struct stack_set *items;
	size_t count;
};

/* ---- Reading ---- */

struct set_reader {
	struct json_reader json;
	struct document *document;
	json_t *numbers; /* from a key to 1 more than an index of `libraries` */
	ARRAY(struct library *) libraries;
};

static void set_reader_clear(struct set_reader *reader)
{
	json_decref(reader->numbers);
	free(reader->libraries.items);
}

/* NULL after a failure. */
static struct library *read_library(struct set_reader *reader, json_t *pair)
{
	struct json_reader *json = &reader->json;
	if (json_array_size(pair) != 2)
		reader_fail(json, "an entry of \"memoryMap\" must be [name, debug id]");
	struct library *library = reader_alloc(json, 1, sizeof(*library));
	if (!library)
		return NULL;
	library->name = (const char *)read_text(json, json_array_get(pair, 0), "a name").data;
	library->debug_id = (const char *)read_text(json, json_array_get(pair, 1), "an id").data;
	library->key = arena_printf(json->arena, "%s/%s", library->name, library->debug_id);

	json_int_t number = json_integer_value(json_object_get(reader->numbers, library->key));
	if (number)
		return reader->libraries.items[number - 1];
	if (!library->key || !array_push(&reader->libraries, library) ||
	    json_object_set_new(reader->numbers, library->key,
				json_integer((json_int_t)reader->libraries.count)) < 0)
		json->result = fail_document_memory(json->err);
	return library;
}

/* Another system's id names no module of ours, which is no error. */
static void want_library(struct set_reader *reader, struct library *library)
{
	if (library->wanted_number || !*library->debug_id)
		return;
	struct wanted_module module = {
		.name = library->name,
		.debug_id = is_debug_id(library->debug_id) ? library->debug_id : NULL};
	reader->json.result = document_want(reader->document, module, reader->json.err);
	library->wanted_number = reader->document->module_count;
}

static bool is_number_or_none(json_t *value)
{
	return json_is_integer(value) && json_integer_value(value) >= -1;
}

static struct stack_entry read_entry(struct set_reader *reader, const struct stack_set *set,
				     json_t *pair)
{
	json_t *index = json_array_get(pair, 0), *offset = json_array_get(pair, 1);
	json_int_t at = json_integer_value(index);
	if (json_array_size(pair) != 2 || !is_number_or_none(index) || !is_number_or_none(offset))
		reader_fail(&reader->json, "a frame must be [index, offset], in whole numbers");
	if (at >= (json_int_t)set->library_count)
		reader_fail(&reader->json, "a frame is in module %lld, but \"memoryMap\" has %zu",
			    at, set->library_count);

	struct library *library = reader->json.result == 0 && at >= 0 ? set->libraries[at] : NULL;
	if (library)
		want_library(reader, library);
	return (struct stack_entry){.library = library, .offset = json_integer_value(offset)};
}

static struct listed_stack read_stack(struct set_reader *reader, const struct stack_set *set,
				      json_t *list)
{
	struct listed_stack stack = {.count = read_array(&reader->json, list, "a stack")};
	stack.entries = reader_alloc(&reader->json, stack.count, sizeof(*stack.entries));
	for (size_t i = 0; reader->json.result == 0 && i < stack.count; i++)
		stack.entries[i] = read_entry(reader, set, json_array_get(list, i));
	return stack;
}

static void read_set(struct set_reader *reader, json_t *object, struct stack_set *set)
{
	struct json_reader *json = &reader->json;
	json_t *libraries = json_object_get(object, "memoryMap");
	set->library_count = read_array(json, libraries, "memoryMap");
	set->libraries = reader_alloc(json, set->library_count, sizeof(struct library *));
	for (size_t i = 0; json->result == 0 && i < set->library_count; i++)
		set->libraries[i] = read_library(reader, json_array_get(libraries, i));

	json_t *stacks = json_object_get(object, "stacks");
	set->stack_count = read_array(json, stacks, "stacks");
	set->stacks = reader_alloc(json, set->stack_count, sizeof(*set->stacks));
	for (size_t i = 0; json->result == 0 && i < set->stack_count; i++)
		set->stacks[i] = read_stack(reader, set, json_array_get(stacks, i));
}

/* A single job may stand for the list. */
static int read_sets(struct document *document, struct symd_error *err)
{
	json_t *body;
	int r = parse_json(buffer_bytes(&document->request->input), &body, err);
	if (r < 0)
		return r;
	buffer_clear(&document->request->input);

	SCOPED(set_reader) reader = {.json = {.arena = &document->request->arena, .err = err},
				     .document = document,
				     .numbers = json_object()};
	json_t *jobs = json_object_get(body, "jobs");
	struct stack_sets *sets = reader_alloc(&reader.json, 1, sizeof(*sets));
	if (sets) {
		sets->count = jobs ? read_array(&reader.json, jobs, "jobs") : 1;
		sets->items = reader_alloc(&reader.json, sets->count, sizeof(*sets->items));
	}
	for (size_t i = 0; sets && reader.json.result == 0 && i < sets->count; i++)
		read_set(&reader, jobs ? json_array_get(jobs, i) : body, &sets->items[i]);
	document->state = sets;
	json_decref(body);
	return reader.json.result;
}

/* ---- Writing ---- */

/* NULL unless its symbols were found. */
static struct symd_module *index_of(const struct document *document, const struct library *library)
{
	if (!library || !library->wanted_number)
		return NULL;
	struct symd_module *index = document->modules[library->wanted_number - 1].index;
	const struct part *part = index->parts[PART_SYMBOLS];
	return part && part->symbols.segment_count ? index : NULL;
}

static struct symd_address address_of(struct document *document, const struct stack_entry *entry)
{
	struct symd_module *index = index_of(document, entry->library);
	if (!index || entry->offset < 0)
		return (struct symd_address){.module = &document->no_module};
	uint64_t first_addr = index->parts[PART_SYMBOLS]->symbols.segments->elf_addr;
	uint64_t base = first_addr - first_addr % PAGE_BYTES;
	return (struct symd_address){.module = index,
				     .address = add_saturating(base, (uint64_t)entry->offset)};
}

static void write_call(struct buffer *out, const struct symd_answer *answer, uint32_t i)
{
	const struct symd_frame *frame = &answer->frames[i];
	bool is_physical = i + 1 == answer->frame_count;
	json_string(out, "function",
		    frame->function || !is_physical ? frame->function : answer->symbol_name);
	json_string(out, "file", frame->file);
	if (frame->file)
		json_known_number(out, "line", frame->line);
}

static void write_answer(struct buffer *out, uint64_t elf_addr, const struct symd_answer *answer)
{
	if (!answer->frame_count)
		return;
	uint32_t inlined_count = answer->frame_count - 1;
	write_call(out, answer, inlined_count);
	if (answer->symbol_name)
		json_address(out, "function_offset", elf_addr - answer->symbol_start);
	if (answer->symbol_size)
		json_address(out, "function_size", answer->symbol_size);
	if (!inlined_count)
		return;
	json_open(out, "inlines", '[');
	for (uint32_t i = 0; i < inlined_count; i++) {
		json_open(out, NULL, '{');
		write_call(out, answer, i);
		json_close(out, "}");
	}
	json_close(out, "]");
}

static void write_place(struct buffer *out, size_t number, const struct stack_entry *entry)
{
	const struct library *library = entry->library;
	json_number(out, "frame", number);
	json_string(out, "module", library && *library->name ? library->name : "<unknown>");
	if (entry->offset < 0)
		json_string(out, "module_offset", "-0x1");
	else
		json_address(out, "module_offset", (uint64_t)entry->offset);
}

static int write_stack(struct document *document, const struct listed_stack *stack,
		       struct buffer *out, struct symd_error *err)
{
	struct answers *slice = &document->request->workspace->answers;
	struct symd_address addresses[SYMBOLIZE_SLICE_SIZE];
	json_open(out, NULL, '[');
	for (size_t first = 0, count; first < stack->count && json_has_room(out); first += count) {
		count = MIN(stack->count - first, SYMBOLIZE_SLICE_SIZE);
		for (size_t i = 0; i < count; i++)
			addresses[i] = address_of(document, &stack->entries[first + i]);
		int r = index_symbolize(addresses, count, SYMD_DEMANGLE, slice, err);
		if (r < 0)
			return r;
		for (size_t i = 0; i < count && json_has_room(out); i++) {
			json_open(out, NULL, '{');
			write_place(out, first + i, &stack->entries[first + i]);
			write_answer(out, addresses[i].address, &slice->answers.items[i]);
			json_close(out, "}");
		}
	}
	json_close(out, "]");
	return 0;
}

/* null is for a module that no frame is in. */
static void write_found_modules(const struct document *document, const struct stack_set *set,
				struct buffer *out)
{
	json_open(out, "found_modules", '{');
	for (size_t i = 0; i < set->library_count; i++) {
		struct library *library = set->libraries[i];
		if (library->written_for == set)
			continue;
		library->written_for = set;
		const char *found = index_of(document, library) ? "true" : "false";
		json_string(out, NULL, library->key);
		buffer_printf(out, ":%s", library->wanted_number ? found : "null");
	}
	json_close(out, "}");
}

static int write_sets(struct document *document, struct buffer *out, struct symd_error *err)
{
	const struct stack_sets *sets = document->state;
	int r = 0;
	json_open(out, NULL, '{');
	json_open(out, "results", '[');
	for (size_t i = 0; r == 0 && i < sets->count; i++) {
		const struct stack_set *set = &sets->items[i];
		json_open(out, NULL, '{');
		json_open(out, "stacks", '[');
		for (size_t k = 0; r == 0 && k < set->stack_count; k++)
			r = write_stack(document, &set->stacks[k], out, err);
		json_close(out, "]");
		write_found_modules(document, set, out);
		json_close(out, "}");
	}
	json_close(out, "]}\n");
	return r;
}

int symbolication_answer(struct exchange *x, struct symd_error *err)
{
	static const struct document_type type = {
		.name = "the body", .read = read_sets, .write = write_sets};
	return document_answer(x, &type, err);
}
