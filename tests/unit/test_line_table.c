/* Our line programs against libdw's, on every unit of the test program. libdw mixes the rows of
 * dropped code in among the others, so those addresses are left out. */
#include "own_parts.h"

#include "base/io.h"
#include "convert/dwarf/module.h"

/* libdw's last row at each address that is not the end of a sequence, in the order of addresses. */
static bool is_effective(Dwarf_Lines *lines, size_t index, Dwarf_Addr *ret_address)
{
	bool ends;
	Dwarf_Addr next = 0;
	dwarf_lineendsequence(dwarf_onesrcline(lines, index), &ends);
	dwarf_lineaddr(dwarf_onesrcline(lines, index), ret_address);
	return !ends && dwarf_lineaddr(dwarf_onesrcline(lines, index + 1), &next) == 0 &&
	       next != *ret_address;
}

static void assert_same_row(struct unit *unit, struct line_builder *builder,
			    const struct line_row *ours, Dwarf_Line *theirs)
{
	int line;
	int column;
	unsigned discriminator;
	dwarf_lineno(theirs, &line);
	dwarf_linecol(theirs, &column);
	dwarf_linediscriminator(theirs, &discriminator);
	assert_int_equal(ours->line, line);
	assert_int_equal(ours->column, column);
	assert_int_equal(ours->discriminator, discriminator);

	uint32_t path = unit_path(unit, ours->file, builder);
	assert_contains(interned_string(&builder->paths, path), dwarf_linesrc(theirs, NULL, NULL));
}

/* Returns how many rows were compared. */
static size_t compare_unit(struct unit *unit, const span_array *code, Dwarf_Die *their_root)
{
	struct line_table table = {0};
	SCOPED(line_builder) builder;
	struct symd_error err;
	line_builder_init(&builder);
	assert_ok(line_header_read(unit, &err), &err);
	assert_ok(line_table_read(&table, &unit->line_header, code, &err), &err);

	Dwarf_Lines *lines;
	size_t count = 0;
	size_t compared = 0;
	const struct sequence *sequence = table.sequences.items;
	assert_int_equal(dwarf_getsrclines(their_root, &lines, &count), 0);
	for (size_t i = 0; i < count; i++) {
		Dwarf_Addr address;
		if (!is_effective(lines, i, &address) || !spans_find(code, address))
			continue;
		while (sequence <= array_last(&table.sequences) && sequence->end <= address)
			sequence++;
		if (sequence > array_last(&table.sequences) || sequence->start > address ||
		    !sequence->is_live)
			continue;

		const struct line_row *row = sequence_find(&table, sequence, address);
		assert_int_equal(row->start, address);
		assert_same_row(unit, &builder, row, dwarf_onesrcline(lines, i));
		compared++;
	}
	free(table.rows.items);
	free(table.sequences.items);
	return compared;
}

static void every_row_equals_libdw_s(UNUSED void **state)
{
	struct convert_host host = bare_host(1);
	AUTO_CLOSE int self = open_regular("/proc/self/exe");
	OWNED(module_files) files = NULL;
	SCOPED(dwarf_module) module = {0};
	SCOPED(entry_reader) reader = {0};
	struct symd_error err;
	assert_ok(files_open(&host, self, "the test", &files, &err), &err);
	assert_ok(dwarf_module_open(&module, files, &err), &err);
	assert_ok(entry_reader_open(&reader, &module.data, &err), &err);

	Dwarf *theirs = dwarf_begin(self, DWARF_C_READ);
	size_t compared = 0;
	ARRAY_FOREACH(extent, &module.units) {
		Dwarf_Die root;
		SCOPED(unit) unit = {0};
		assert_non_null(dwarf_offdie(reader.dwarf, extent->root_offset, &root));
		assert_ok(unit_open(&unit, (struct unit_files){&module.data, &module.dwz_data},
				    &root, &err),
			  &err);
		compared += compare_unit(&unit, &module.code.sections,
					 dwarf_offdie(theirs, extent->root_offset, &root));
	}
	dwarf_end(theirs);
	assert_true(compared > 3000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(every_row_equals_libdw_s)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
