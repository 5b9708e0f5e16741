#include "perf/sites.h"

#include "render/print.h"

void sites_clear(struct sites *sites)
{
	free(sites->all.items);
	free(sites->frames.items);
	free(sites->uses.items);
	free(sites->batch.items);
	interner_clear(&sites->strings);
	int_map_clear(&sites->by_offset);
	int_map_clear(&sites->by_address);
	int_map_clear(&sites->by_contents);
	symd_kernel_close(sites->kernel);
}

uint32_t sites_intern(struct sites *sites, const char *text)
{
	return text ? intern_string(&sites->strings, text, strlen(text)) : 0;
}

static uint32_t add_site(struct sites *sites, struct int_map *map, uint64_t key, struct site site)
{
	uint64_t *position = int_map_at(map, key);
	if (!position || !array_push(&sites->all, site)) {
		sites->failed = true;
		return 0;
	}
	*position = sites->all.count;
	return (uint32_t)*position - 1;
}

static void add_frame(struct sites *sites, struct site *site, const char *function,
		      const struct symd_frame *frame)
{
	if (site->frame_count++ == 0)
		site->first_frame = (uint32_t)sites->frames.count;
	uint32_t name = sites_intern(sites, function);
	struct site_frame kept = {.function = name,
				  .alias = name,
				  .file = sites_intern(sites, frame->file),
				  .line = frame->line,
				  .column = frame->column,
				  .start_line = frame->start_line};
	sites->failed |= !array_push(&sites->frames, kept);
}

uint32_t sites_add_in_binary(struct sites *sites, const struct symd_mapping *mapping,
			     uint64_t file_offset, uint32_t flags, uint64_t key)
{
	const struct symd_binary *binary = mapping->context;
	while (!sites->failed && sites->uses.count <= binary->number)
		sites->failed = !array_push(&sites->uses, (struct binary_use){0});
	if (!sites->failed && sites->uses.items[binary->number].site_count++ == 0)
		sites->uses.items[binary->number].mapping = *mapping;

	struct site site = {.kind = SITE_BINARY,
			    .flags = flags,
			    .address = file_offset,
			    .binary = binary,
			    .module_name = sites_intern(sites, binary->path)};
	return add_site(sites, &sites->by_offset, key, site);
}

uint32_t sites_in_kernel(struct sites *sites, uint64_t runtime_addr, uint32_t flags)
{
	uint64_t key = MAX(runtime_addr << 1 | (flags != 0), 1);
	uint64_t position = int_map_get(&sites->by_address, key);
	if (position)
		return (uint32_t)position - 1;
	return add_site(
		sites, &sites->by_address, key,
		(struct site){.kind = SITE_KERNEL, .flags = flags, .address = runtime_addr});
}

uint32_t sites_in_dynamic(struct sites *sites, enum site_kind kind,
			  const struct symd_jit_symbol *symbol, uint64_t runtime_addr,
			  uint32_t flags)
{
	const struct symd_jit_line *line =
		symbol ? symd_jit_line_at(symbol, runtime_addr - !!flags) : NULL;
	uint32_t name = sites_intern(sites, symbol ? symbol->name : NULL);
	const uint64_t contents[] = {runtime_addr, flags, name, symbol ? symbol->start : 0,
				     line ? line->line : 0};
	uint64_t key = hash_bytes(contents, sizeof(contents)) | 1;
	uint64_t position = int_map_get(&sites->by_contents, key);
	if (position)
		return (uint32_t)position - 1;

	struct site site = {
		.kind = symbol ? kind : SITE_UNKNOWN, .flags = flags, .address = runtime_addr};
	site.module_name = sites_intern(sites, !symbol          ? "[unknown]"
					       : symbol->origin ? symbol->origin
								: "[jit]");
	if (symbol) {
		struct symd_frame frame = {0};
		if (line)
			frame = (struct symd_frame){
				.file = line->file, .line = line->line, .column = line->column};
		add_frame(sites, &site, symbol->name, &frame);
		site.has_symbol_offset = true;
		site.symbol_offset = runtime_addr - symbol->start;
	}
	return add_site(sites, &sites->by_contents, key, site);
}

/* ---- Symbolizing ---- */

/* The kernel's sites that a recording itself has named already have their frames. */
static bool is_asked(const struct site *site, enum site_kind kind)
{
	return site->kind == kind &&
	       (site->binary ? site->binary->module != NULL : !site->frame_count);
}

#define FOREACH_NEW_SITE(site, sites)                                                              \
	for (struct site * (site) = (sites)->all.items + (sites)->symbolized_count;                \
	     (site) < (sites)->all.items + (sites)->all.count; (site)++)

static bool list_batch(struct sites *sites, enum site_kind kind)
{
	sites->batch.count = 0;
	FOREACH_NEW_SITE(site, sites)
		if (is_asked(site, kind)) {
			struct symd_address address = {
				site->binary ? site->binary->module : NULL, site->address,
				site->flags | (site->binary ? SYMD_FILE_OFFSET : 0)};
			sites->failed |= !array_push(&sites->batch, address);
		}
	return sites->batch.count && !sites->failed;
}

/* `address` is the site's own, in the same space as the answer's symbol. */
static void take_answer(struct sites *sites, struct site *site, const struct symd_answer *answer,
			uint64_t address)
{
	for (uint32_t i = 0; i < answer->frame_count; i++)
		add_frame(sites, site, frame_function(answer, i), &answer->frames[i]);
	site->has_symbol_offset = address != SYMD_NO_ADDRESS && answer->symbol_name;
	site->symbol_offset = address - answer->symbol_start;
}

/* These ask more about the batch of binaries' sites, once those have their frames. */

static int find_aliases(struct sites *sites, struct symd_error *err)
{
	const struct perf_options *options = sites->tasks->options;
	const struct symd_answer *answer;
	int r = symd_symbolize(options->symd, sites->batch.items, sites->batch.count,
			       sites->alias_flags, options->result, &answer, err);
	FOREACH_NEW_SITE(site, sites) {
		if (r < 0 || !is_asked(site, SITE_BINARY))
			continue;
		/* A module can gain a part between two lookups. */
		for (uint32_t i = 0;
		     i < site->frame_count && answer->frame_count == site->frame_count; i++)
			sites->frames.items[site->first_frame + i].alias =
				sites_intern(sites, frame_function(answer, i));
		answer++;
	}
	return r;
}

static const char *physical_function(const struct sites *sites, const struct site *site)
{
	if (!site->frame_count)
		return "";
	return sites_string(
		sites, sites->frames.items[site->first_frame + site->frame_count - 1].function);
}

static int find_links(struct sites *sites, struct symd_error *err)
{
	const struct perf_options *options = sites->tasks->options;
	const struct symd_rule_answer *answer;
	int r = symd_unwind_rules(options->symd, sites->batch.items, sites->batch.count,
				  options->result, &answer, err);
	FOREACH_NEW_SITE(site, sites)
		if (r == 0 && is_asked(site, SITE_BINARY))
			site->link = frame_link_of(answer++->rule, physical_function(sites, site));
	return r;
}

static bool is_unnamed(const struct site *site)
{
	return is_asked(site, SITE_BINARY) && !site->frame_count;
}

/* This leaves only the sites without a name in the batch. */
static int find_function_starts(struct sites *sites, struct symd_error *err)
{
	const struct symd_address *asked = sites->batch.items;
	sites->batch.count = 0;
	FOREACH_NEW_SITE(site, sites) {
		if (is_unnamed(site))
			sites->batch.items[sites->batch.count++] = *asked;
		asked += is_asked(site, SITE_BINARY);
	}
	if (!sites->batch.count)
		return 0;

	const struct perf_options *options = sites->tasks->options;
	const uint64_t *start;
	int r = symd_find_function_starts(options->symd, sites->batch.items, sites->batch.count,
					  options->result, &start, err);
	FOREACH_NEW_SITE(site, sites)
		if (r == 0 && is_unnamed(site)) {
			site->function_start = *start == SYMD_NO_ADDRESS ? 0 : *start;
			start++;
		}
	return r;
}

static int symbolize_binaries(struct sites *sites, struct symd_error *err)
{
	int r = 0;
	FOREACH_NEW_SITE(site, sites)
		if (site->binary && (r = tasks_locate(sites->tasks, site->binary, err)) < 0)
			return r;
	if (!list_batch(sites, SITE_BINARY))
		return 0;

	const struct perf_options *options = sites->tasks->options;
	const struct symd_answer *answer;
	r = symd_symbolize(options->symd, sites->batch.items, sites->batch.count,
			   options->symbolize_flags |
				   (sites->needs_offsets ? SYMD_ELF_ADDRESSES : 0),
			   options->result, &answer, err);
	if (r < 0)
		return r;
	const uint64_t *elf_addr = symd_result_elf_addrs(options->result, answer);
	FOREACH_NEW_SITE(site, sites)
		if (site->binary && is_asked(site, SITE_BINARY)) {
			struct binary_use *use = &sites->uses.items[site->binary->number];
			use->unnamed_count += answer->frame_count == 0;
			use->has_lines |= answer->frame_count && answer->frames->file;
			take_answer(sites, site, answer++,
				    elf_addr ? *elf_addr++ : SYMD_NO_ADDRESS);
		}
	if (sites->failed || (sites->needs_aliases && (r = find_aliases(sites, err)) < 0) ||
	    (sites->needs_links && (r = find_links(sites, err)) < 0))
		return r;
	return sites->needs_function_starts ? find_function_starts(sites, err) : 0;
}

static int symbolize_kernel(struct sites *sites, struct symd_error *err)
{
	if (!list_batch(sites, SITE_KERNEL))
		return 0;

	const struct perf_options *options = sites->tasks->options;
	if (!sites->kernel && !sites->kernel_problem.code) {
		struct symd_kernel_options wanted = sites->kernel_options;
		wanted.size = sizeof(wanted);
		wanted.kallsyms = options->kallsyms;
		wanted.vmlinux = options->vmlinux;
		wanted.release = sites->tasks->facts->release;
		wanted.locator = sites->tasks->locator;
		symd_kernel_open(options->symd, &wanted, &sites->kernel, &sites->kernel_problem);
	}

	const struct symd_answer *answer = NULL;
	int r = sites->kernel ? symd_kernel_symbolize(sites->kernel, sites->batch.items,
						      sites->batch.count, options->symbolize_flags,
						      options->result, &answer, err)
			      : 0;
	FOREACH_NEW_SITE(site, sites) {
		if (r < 0 || !is_asked(site, SITE_KERNEL))
			continue;
		const struct symd_jit_symbol *symbol =
			answer ? symd_jit_find(sites->kernel->symbols, site->address) : NULL;
		site->module_name = sites_intern(
			sites, symbol && symbol->origin ? symbol->origin : PERF_KERNEL_NAME);
		if (answer)
			take_answer(sites, site, answer++, site->address);
	}
	return r;
}

int sites_symbolize(struct sites *sites, struct symd_error *err)
{
	int r = 0;
	if (!sites->failed && sites->symbolized_count < sites->all.count &&
	    (r = symbolize_binaries(sites, err)) == 0)
		r = symbolize_kernel(sites, err);
	sites->symbolized_count = sites->all.count;
	return sites->failed || sites->strings.data.failed
		       ? fail_memory(err, "naming a recording's frames")
		       : r;
}
