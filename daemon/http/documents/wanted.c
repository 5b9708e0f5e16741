/* The modules that a document needs. */
#include <ctype.h>

#include "daemon/http/documents/document.h"
#include "daemon/requests/resolving.h"
#include "render/answer.h"

#define FIRST_CAPACITY 16
#define MAX_NAME_LENGTH 64
/* Proxies refuse long headers. */
#define MAX_LIST_BYTES (3 * KIB)

/* The capacity is a power of two. */
static bool make_room(struct document *document)
{
	size_t count = document->module_count;
	if (count && (count < FIRST_CAPACITY || (count & (count - 1))))
		return true;
	struct wanted_module *modules = arena_array(
		&document->request->arena, MAX(2 * count, FIRST_CAPACITY), sizeof(*modules));
	if (!modules)
		return false;
	for (size_t i = 0; i < count; i++)
		modules[i] = document->modules[i];
	document->modules = modules;
	return true;
}

int document_want(struct document *document, struct wanted_module module, struct symd_error *err)
{
	if (document->module_count == MAX_MODULES)
		return fail(err, E2BIG, "a request may name %d modules", MAX_MODULES);
	if (module.debug_id && ++document->debug_id_count > MAX_DEBUG_IDS)
		return fail(err, E2BIG, "a request may name %d debug ids", MAX_DEBUG_IDS);
	if (check_build_id(module.build_id, NULL) < 0)
		module.build_id = bytes_of("", 0);

	struct arena *arena = &document->request->arena;
	const char *name = basename(module.name);
	module.name = arena_string(arena, name, strnlen(name, MAX_NAME_LENGTH));
	module.build_id.data =
		(const void *)arena_string(arena, module.build_id.data, module.build_id.size);
	if (!module.name || !module.build_id.data || !make_room(document))
		return fail_document_memory(err);
	document->modules[document->module_count++] = module;
	return 0;
}

int document_resolve(struct document *document, struct symd_error *err)
{
	struct request *request = document->request;
	for (size_t i = 0; i < document->module_count; i++) {
		struct wanted_module *module = &document->modules[i];
		if (module->debug_id)
			module->build_id = resolve_debug_id(request->globals, request->user,
							    module->debug_id, &request->arena);
		if (!module->build_id.data)
			return fail_document_memory(err);
	}
	return 0;
}

int document_use_modules(struct document *document, struct symd_error *err)
{
	struct request *request = document->request;
	ProtobufCBinaryData *ids =
		arena_array(&request->arena, document->module_count, sizeof(*ids));
	if (!ids)
		return fail_document_memory(err);
	size_t count = 0;
	for (size_t i = 0; i < document->module_count; i++)
		if (document->modules[i].build_id.size)
			ids[count++] = bytes_to_wire(document->modules[i].build_id);

	uint32_t kinds = symbolize_parts(SYMD_DEMANGLE);
	if (document->type->more_parts)
		kinds |= document->type->more_parts();
	int r = request_use_modules(request, ids, count, kinds, err);
	struct module_view *view = request->views;
	document->no_module.status = SYMD_UNKNOWN_MODULE;
	for (size_t i = 0; r == 0 && i < document->module_count; i++) {
		struct wanted_module *module = &document->modules[i];
		module->index = module->build_id.size ? &view++->ready : &document->no_module;
	}
	return r;
}

/* NULL if it lacks nothing. */
static const char *what_it_lacks(const struct symd_module *index)
{
	if (index->status != SYMD_OK)
		return status_name(index->status);
	const struct part *lines = index->parts[PART_LINES];
	uint32_t sources = INPUT_DWARF | INPUT_GOPCLNTAB | INPUT_BREAKPAD_LINES;
	return lines && (lines->header->inputs & sources) ? NULL : "no-debug-info";
}

/* The name is a client's text, and this goes into a header. */
static void append_missing(struct buffer *list, const struct wanted_module *module)
{
	for (const char *c = module->name; *c; c++)
		buffer_append(list, isalnum((unsigned char)*c) || strchr(".+-[]", *c) ? c : "_", 1);
	buffer_append_char(list, '/');
	text_append_hex(list, module->build_id);
	buffer_printf(list, "=%s", what_it_lacks(module->index));
}

const char *document_list_missing(struct document *document)
{
	SCOPED(buffer) list = {0};
	for (size_t i = 0; i < document->module_count; i++) {
		if (!what_it_lacks(document->modules[i].index))
			continue;
		if (list.size)
			buffer_append_text(&list, ", ");
		if (list.size > MAX_LIST_BYTES) {
			buffer_append_text(&list, "...");
			break;
		}
		append_missing(&list, &document->modules[i]);
	}
	const char *text = buffer_text(&list);
	return list.failed ? NULL : arena_string(&document->request->arena, text, list.size);
}
