/* A question that has two ways to its answer: from mapped parts, or from the daemon. query_run()
 * prepares the modules and chooses. For the daemon it cuts the query into pieces, a request each,
 * sends them, repeats those whose modules were lost, and has the replies decoded in order. */
#pragma once

#include "libsymd/modules/module.h"

/* One public call: its deadline, and the distinct modules that it asks about. */
struct batch {
	struct symd *symd;
	struct symd_result *result; /* lists the modules */
	uint64_t deadline_ms;
	struct client_module *only_module; /* see batch_begin_one(); otherwise NULL */
	bool has_guesses; /* its addresses may not be needed, and are worth no local daemon */
};

/* Also resets the result. */
static inline struct batch batch_begin(struct symd *symd, struct symd_result *result)
{
	result_reset_for(result, symd);
	symd->batch_serial++;
	return (struct batch){.symd = symd, .result = result, .deadline_ms = client_deadline(symd)};
}

/* For a call about one module whose results have no status of their own. It waits for its parts
 * whatever the timeout, and fails without them: with ENOENT if the module is unknown, and otherwise
 * with ENODATA. A missing companion only leaves names mangled. */
struct batch batch_begin_one(struct symd_module *module, struct symd_result *result);

/* Empties the list of modules, for a step of the call that needs other parts of other modules. */
void batch_forget_modules(struct batch *batch);

int batch_add_new(struct batch *batch, struct client_module *module, struct symd_error *err);

static inline int batch_add(struct batch *batch, struct client_module *module,
			    struct symd_error *err)
{
	if (LIKELY(module && module->batch_serial == batch->symd->batch_serial &&
		   module->symd == batch->symd))
		return 0;
	return batch_add_new(batch, module, err);
}

/* Adds the module of each address and checks its flags. `ret_flags` gets those that all have. */
int batch_add_addresses(struct batch *batch, const struct symd_address *addresses, size_t count,
			uint32_t *ret_flags, struct symd_error *err);

/* Prepares `parts` of every module, and lends them to the result. */
int batch_prepare(struct batch *batch, uint32_t parts, struct symd_error *err);

/* ---- Public calls as steps of a larger one: what the result holds already stays valid ---- */

int batch_symbolize(struct batch *batch, const struct symd_address *addresses, size_t count,
		    uint32_t flags, const struct symd_answer **ret, struct symd_error *err);
int batch_find_rules(struct batch *batch, const struct symd_address *addresses, size_t count,
		     const struct symd_rule_answer **ret, struct symd_error *err);
/* After batch_begin_one(). Fills the result's listing with the symbols that start in the ranges. */
int batch_list_symbols(struct batch *batch, const struct symd_range *ranges, size_t count,
		       uint32_t flags, struct symd_error *err);

/* ---- Queries ---- */

/* The start of each query's own struct, which adds its arguments and its results. */
struct query {
	struct batch *batch; /* its modules must have been added */
	uint32_t parts;
	size_t item_count; /* of what is asked about: addresses, names, samples... */
};

/* The items of one request. */
struct piece {
	size_t first;
	size_t count;
	void *context; /* from `encode` to `decode` */

	/* The modules that the request names, in its order. */
	struct client_module **modules;
	ProtobufCBinaryData *build_ids;
	size_t module_count;
};

struct query_type {
	Symd__Request__BodyCase body;
	const char *doing; /* for the message when memory runs out */

	/* Answers all of it from the modules' parts. */
	int (*answer)(struct query *query, struct symd_error *err);
	/* Fills in the body of `request` with items from `piece->first` on. It may lower
	 * `piece->count`, which starts as the most that the daemon takes. False when memory ran
	 * out. */
	bool (*encode)(struct query *query, struct piece *piece, Symd__Request *request);
	/* Returns 0, -ENOMEM or -EPROTO. A query about one module has one request out at a time, so
	 * for a reply that is only a page it may lower `piece->count` to what was finished. */
	int (*decode)(struct query *query, struct piece *piece, const Symd__Reply *reply);
};

static inline struct arena *query_arena(const struct query *query)
{
	return &query->batch->result->arena;
}

/* For a query about one module. */
static inline struct symd_module *query_module(const struct query *query)
{
	return &query->batch->only_module->index;
}

/* For query_run(). */
int query_prepare_one(struct query *query, struct symd_error *err);
int query_ask_daemon(const struct query_type *type, struct query *query, struct symd_error *err);

/* For a few addresses whose lines may not be built yet: asks the daemon, which can answer for them
 * early. Returns 1 if it did, or 0 if query_run() is to answer after all. */
int query_ask_early(const struct query_type *type, struct query *query, struct symd_error *err);

/* Inline, so that a mapped client calls `answer` directly. */
static ALWAYS_INLINE int query_run(const struct query_type *type, struct query *query,
				   struct symd_error *err)
{
	struct batch *batch = query->batch;
	int r = batch->only_module ? query_prepare_one(query, err)
				   : batch_prepare(batch, query->parts, err);
	if (r < 0)
		return r;
	if (client_maps(batch->symd))
		return type->answer(query, err);
	return query_ask_daemon(type, query, err);
}

/* ---- For `encode`. The piece of a query about one module has that module already. ---- */

/* Makes room for `most` modules. False when memory ran out. */
bool piece_reserve_modules(struct piece *piece, size_t most, struct arena *arena);

/* The module's index in the piece, to which it is added if it is new. */
static inline uint32_t piece_add_module(struct piece *piece, struct client_module *module)
{
	uint32_t at = module->batch_position;
	if (LIKELY(at < piece->module_count && piece->modules[at] == module))
		return at;

	at = module->batch_position = (uint32_t)piece->module_count++;
	piece->modules[at] = module;
	piece->build_ids[at] = bytes_to_wire(module->key);
	return at;
}

/* The daemon would translate a file offset by the copy that it has indexed. One that is in no
 * segment becomes SYMD_NO_ADDRESS, which is in none either. */
static inline struct symd_address address_for_daemon(struct symd_address address)
{
	if ((address.flags & SYMD_FILE_OFFSET) && address.module->segment_count) {
		address.address = address_to_elf_addr(&address);
		address.flags &= ~(uint32_t)SYMD_FILE_OFFSET;
	}
	return address;
}

/* For a query whose items are `addresses`: makes the piece at most `most` long, and gives its
 * columns. NULL when memory ran out. */
Symd__Addresses *piece_encode_addresses(struct piece *piece, const struct query *query,
					const struct symd_address *addresses, size_t most);

/* ---- For `decode` ---- */

/* A reply's `strings`. Reading one that is not there sets `damaged`. */
struct reply_strings {
	const char *data;
	size_t size;
	bool damaged;
};

static inline struct reply_strings reply_strings_of(ProtobufCBinaryData field)
{
	bool ended = field.len && !field.data[field.len - 1];
	return (struct reply_strings){(const char *)field.data, ended ? field.len : 0, false};
}

/* NULL for offset 0. */
static inline const char *reply_string(struct reply_strings *strings, uint32_t offset)
{
	if (UNLIKELY(offset >= strings->size)) {
		strings->damaged |= offset != 0;
		return NULL;
	}
	return offset ? strings->data + offset : NULL;
}
