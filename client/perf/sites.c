#include "perf/sites.h"

#include "cli/print.h"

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
	uint64_t *place = int_map_at(map, key);
	if (!place || !array_push(&sites->all, site)) {
		sites->failed = true;
		return 0;
	}
	*place = sites->all.count;
	return (uint32_t)*place - 1;
}

static void add_frame(struct sites *sites, struct site *site, const char *function,
		      const struct symd_frame *frame)
{
	if (site->frame_count++ == 0)
		site->first_frame = (uint32_t)sites->frames.count;
	struct site_frame kept = {sites_intern(sites, function), sites_intern(sites, frame->file),
				  frame->line, frame->column, frame->start_line};
	sites->failed |= !array_push(&sites->frames, kept);
}

uint32_t sites_add_in_binary(struct sites *sites, const struct symd_mapping *mapping,
			     uint64_t file_offset, uint32_t flags, uint64_t key)
{
	struct binary *binary = mapping->context;
	while (!sites->failed && sites->uses.count <= binary->number)
		sites->failed = !array_push(&sites->uses, (struct binary_use){0});
	if (!sites->failed && sites->uses.items[binary->number].site_count++ == 0)
		sites->uses.items[binary->number].mapping = *mapping;

	struct site site = {SITE_BINARY, flags, file_offset, binary,
			    .module_name = sites_intern(sites, binary->name.path)};
	return add_site(sites, &sites->by_offset, key, site);
}

uint32_t sites_in_kernel(struct sites *sites, uint64_t runtime_addr, uint32_t flags)
{
	uint64_t key = MAX(runtime_addr << 1 | (flags != 0), 1);
	uint64_t place = int_map_get(&sites->by_address, key);
	if (place)
		return (uint32_t)place - 1;
	return add_site(sites, &sites->by_address, key,
			(struct site){SITE_KERNEL, flags, runtime_addr, .binary = NULL});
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
	uint64_t place = int_map_get(&sites->by_contents, key);
	if (place)
		return (uint32_t)place - 1;

	struct site site = {symbol ? kind : SITE_UNKNOWN, flags, runtime_addr, .binary = NULL};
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

/* Until the site's own ELF address is added, `symbol_offset` is less that address. */
static void take_answer(struct sites *sites, struct site *site, const struct symd_answer *answer)
{
	for (uint32_t i = 0; i < answer->frame_count; i++)
		add_frame(sites, site, frame_function(answer, i), &answer->frames[i]);
	site->has_symbol_offset = sites->needs_offsets && answer->symbol_name;
	site->symbol_offset = -answer->symbol_start;
}

static int add_elf_addresses(struct sites *sites, struct symd_error *err)
{
	struct cli *cli = sites->binaries->cli;
	ARRAY_FOREACH(address, &sites->batch)
		address->flags = SYMD_FILE_OFFSET;
	const struct symd_rule_answer *located;
	int r = symd_unwind_rules(cli->symd, sites->batch.items, sites->batch.count, cli->result,
				  &located, err);
	FOREACH_NEW_SITE(site, sites)
		if (r == 0 && is_asked(site, SITE_BINARY)) {
			site->has_symbol_offset &= located->status == SYMD_OK;
			site->symbol_offset += located++->elf_addr;
		}
	return r;
}

static int symbolize_binaries(struct sites *sites, struct symd_error *err)
{
	int r = 0;
	FOREACH_NEW_SITE(site, sites)
		if (site->binary && (r = binary_open(sites->binaries, site->binary, err)) < 0)
			return r;
	if (!list_batch(sites, SITE_BINARY))
		return 0;

	struct cli *cli = sites->binaries->cli;
	const struct symd_answer *answer;
	r = symd_symbolize(cli->symd, sites->batch.items, sites->batch.count, sites->flags,
			   cli->result, &answer, err);
	FOREACH_NEW_SITE(site, sites)
		if (r == 0 && site->binary && is_asked(site, SITE_BINARY)) {
			struct binary_use *use = &sites->uses.items[site->binary->number];
			use->unnamed_count += answer->frame_count == 0;
			use->has_lines |= answer->frame_count && answer->frames->file;
			take_answer(sites, site, answer++);
		}
	return r == 0 && sites->needs_offsets ? add_elf_addresses(sites, err) : r;
}

/* perf keeps a copy of the kernel's symbols, for when another kernel is running. */
static void open_kernel(struct sites *sites)
{
	struct symd *symd = sites->binaries->cli->symd;
	struct symd_kernel_options options = sites->kernel_options;
	options.size = sizeof(options);
	options.release = sites->facts->release;
	if (symd_kernel_open(symd, &options, &sites->kernel, &sites->kernel_problem) == 0 ||
	    options.kallsyms || !options.build_id_size)
		return;

	SCOPED(buffer) path = {0};
	append_perf_cache_entry(sites->binaries, bytes_of(options.build_id, options.build_id_size),
				&path);
	buffer_append_text(&path, "/kallsyms");
	options.kallsyms = buffer_text(&path);
	symd_kernel_open(symd, &options, &sites->kernel, NULL);
}

static int symbolize_kernel(struct sites *sites, struct symd_error *err)
{
	if (!list_batch(sites, SITE_KERNEL))
		return 0;
	if (!sites->kernel && !sites->kernel_problem.code)
		open_kernel(sites);

	const struct symd_answer *answer = NULL;
	int r = sites->kernel ? symd_kernel_symbolize(sites->kernel, sites->batch.items,
						      sites->batch.count, sites->flags,
						      sites->binaries->cli->result, &answer, err)
			      : 0;
	FOREACH_NEW_SITE(site, sites) {
		if (r < 0 || !is_asked(site, SITE_KERNEL))
			continue;
		const struct symd_jit_symbol *symbol =
			answer ? symd_jit_find(sites->kernel->symbols, site->address) : NULL;
		site->module_name = sites_intern(
			sites, symbol && symbol->origin ? symbol->origin : PERF_KERNEL_NAME);
		if (answer)
			take_answer(sites, site, answer++);
		site->symbol_offset += site->address;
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
