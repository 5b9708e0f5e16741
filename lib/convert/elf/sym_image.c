/* A Breakpad symbol file passes for a debug-only file, with one section that holds its text and one
 * segment that starts at 0. */
#include "convert/elf/image.h"
#include "elf/sym_words.h"

/* Where the record ends, with the rest of its page; or 0. */
static uint64_t reach_of(struct bytes line)
{
	bool has_size = sym_skip_word(&line, "FUNC") ||
			(sym_skip_word(&line, "STACK") && sym_skip_word(&line, "CFI") &&
			 sym_skip_word(&line, "INIT"));
	if (!has_size && !sym_skip_word(&line, "PUBLIC"))
		return 0;
	sym_skip_word(&line, "m");
	uint64_t start, size = 0;
	if (!sym_take_hex(&line, &start) || (has_size && !sym_take_hex(&line, &size)))
		return 0;
	return add_saturating(add_saturating(start, size) | (SYM_PAGE_SIZE - 1), 1);
}

uint64_t image_measure_sym(const struct image *image)
{
	uint64_t size = 0;
	for (struct bytes rest = image->file; rest.size;) {
		uint64_t reach = reach_of(sym_take_line(&rest));
		size = MAX(size, reach);
	}
	return size;
}

int image_read_sym(struct image *image, struct symd_error *err)
{
	AUTO_FREE struct sym_header *header = malloc(sizeof(*header));
	int r = header ? sym_read_header(image->file, header, err)
		       : fail_memory(err, "opening a file");
	if (r <= 0)
		return r;

	GElf_Phdr segment = {.p_type = PT_LOAD, .p_flags = PF_R | PF_X};
	struct image_section text = {.name = ".breakpad", .stored = image->file};
	if (!array_push(&image->segments, segment) || !array_push(&image->sections, text))
		return fail_memory(err, "opening a file");
	image->header = (GElf_Ehdr){.e_type = ET_DYN, .e_machine = header->machine};
	image->address_size = header->address_size;
	image->build_id = sym_build_id(header);
	image->sym = MOVE(header);
	return 1;
}
