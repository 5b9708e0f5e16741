#include "folded.h"

#include <err.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct folded {
	struct symd *symd;
	struct symd_result *result;
	void *lines; /* a tree of struct line */
};

struct line {
	char *text;
	size_t count;
};

static void *checked(void *allocated)
{
	if (!allocated)
		errx(1, "out of memory");
	return allocated;
}

struct folded *folded_new(struct symd *symd)
{
	struct folded *folded = checked(malloc(sizeof(*folded)));
	*folded = (struct folded){.symd = symd, .result = checked(symd_result_new())};
	return folded;
}

/* Without SYMD_NO_LINES, the answer's frames would also give inlined calls and source lines. */
static const char *function_at(struct folded *folded, const struct symd_space *space, uint64_t addr)
{
	const struct symd_mapping *mapping = symd_space_find(space, addr);
	if (!mapping || !mapping->module)
		return "[unknown]";

	struct symd_address address = symd_mapping_address(mapping, addr, 0);
	const struct symd_answer *answer;
	struct symd_error error;
	if (symd_symbolize(folded->symd, &address, 1, SYMD_SHORT_NAMES | SYMD_NO_LINES,
			   folded->result, &answer, &error) < 0)
		errx(1, "%s", error.message);
	return answer->symbol_name ? answer->symbol_name : basename(mapping->path);
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(((const struct line *)a)->text, ((const struct line *)b)->text);
}

static void free_line(void *line)
{
	free(((struct line *)line)->text);
	free(line);
}

void folded_add(struct folded *folded, const struct symd_space *space, const uint64_t *addrs,
		size_t count, bool is_complete)
{
	struct line *line = checked(calloc(1, sizeof(*line)));
	size_t length;
	FILE *text = checked(open_memstream(&line->text, &length));
	fputs(is_complete ? "" : "[incomplete];", text);
	while (count--) {
		for (const char *c = function_at(folded, space, addrs[count]); *c; c++)
			fputc(*c == ';' || *c == '\n' ? '_' : *c, text);
		fputs(count ? ";" : "", text);
	}
	fclose(text);

	struct line **found = checked(tsearch(line, &folded->lines, compare_lines));
	(*found)->count++;
	if (*found != line)
		free_line(line);
}

static void print_line(const void *node, VISIT visit, __attribute__((unused)) int depth)
{
	const struct line *line = *(struct line *const *)node;
	if (visit == postorder || visit == leaf)
		printf("%s %zu\n", line->text, line->count);
}

void folded_print_and_free(struct folded *folded)
{
	twalk(folded->lines, print_line);
	if (fflush(stdout) != 0 || ferror(stdout))
		err(1, "cannot write the stacks");
	tdestroy(folded->lines, free_line);
	symd_result_free(folded->result);
	free(folded);
}
