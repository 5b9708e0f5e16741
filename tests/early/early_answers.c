/* usage: early_answers FILE [SIDE_FILE...] < QUESTIONS
 *
 * Each line of the input is a question: ascending addresses in hex. Each is put to a conversion
 * that has converted no unit yet, and the answer is compared with that of the whole parts. For each
 * it prints "same", "waits", or "differs at ADDRESS". */
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/io.h"
#include "convert/convert.h"
#include "index/symbolize.h"

struct trial {
	char **paths;
	unsigned path_count;
	struct symd_module whole;
	ARRAY(uint64_t) elf_addrs;
	struct question question;
};

static struct symd_error failure;

static void check(int r)
{
	if (r < 0) {
		fprintf(stderr, "early_answers: %s\n", failure.message);
		_exit(EXIT_FAILURE);
	}
}

static struct part *open_part(int fd)
{
	struct part *part = NULL;
	check(part_open(fd, &part, &failure));
	check(part_validate(part, &failure));
	close(fd);
	return part;
}

static int open_candidate(void *context, UNUSED const struct wanted *wanted, unsigned index,
			  UNUSED struct buffer *name)
{
	const struct trial *trial = context;
	return index < trial->path_count ? open_regular(trial->paths[index]) : -ENOENT;
}

static void ignore_line(UNUSED void *context, UNUSED const char *line)
{
}

static void ignore_progress(UNUSED void *context, UNUSED unsigned percent_done)
{
}

static bool same_text(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool same_answer(const struct symd_answer *a, const struct symd_answer *b)
{
	bool same = a->status == b->status && a->frame_count == b->frame_count &&
		    a->symbol_start == b->symbol_start && a->symbol_size == b->symbol_size &&
		    same_text(a->symbol_name, b->symbol_name) && same_text(a->reason, b->reason);
	for (uint32_t i = 0; same && i < a->frame_count; i++) {
		const struct symd_frame *x = &a->frames[i], *y = &b->frames[i];
		same = same_text(x->function, y->function) && same_text(x->file, y->file) &&
		       x->line == y->line && x->column == y->column &&
		       x->discriminator == y->discriminator && x->start_line == y->start_line;
	}
	return same;
}

static void compare(struct trial *trial)
{
	struct symd_module early = {.parts[PART_LINES] = open_part(trial->question.fd)};
	int fd = memfd_create("excerpt", 0);
	check(convert_excerpt(trial->whole.parts[PART_SYMBOLS], &trial->question, fd, &failure));
	early.parts[PART_SYMBOLS] = open_part(fd);

	SCOPED(answers) answers = {0};
	ARRAY_FOREACH(elf_addr, &trial->elf_addrs) {
		struct symd_address both[] = {{.module = &early, .address = *elf_addr},
					      {.module = &trial->whole, .address = *elf_addr}};
		check(index_symbolize(both, COUNT_OF(both), 0, &answers, &failure));
		if (!same_answer(&answers.answers.items[0], &answers.answers.items[1])) {
			printf("differs at %#" PRIx64 "\n", *elf_addr);
			return;
		}
	}
	puts("same");
}

static _Noreturn void end_question(void *context, bool is_answered)
{
	if (is_answered)
		compare(context);
	else
		puts("waits");
	fflush(stdout);
	_exit(EXIT_SUCCESS);
}

static bool read_question(struct trial *trial)
{
	AUTO_FREE char *line = NULL;
	if (getline(&line, &(size_t){0}, stdin) < 0)
		return false;

	trial->elf_addrs.count = 0;
	for (char *at = line, *end;; at = end) {
		uint64_t elf_addr = strtoull(at, &end, 16);
		if (end == at)
			return true;
		if (!array_push(&trial->elf_addrs, elf_addr))
			abort();
	}
}

/* No other thread runs at the first call, so each question can have a copy of the process. */
static bool take_question(void *context, struct question *ret)
{
	struct trial *trial = context;
	while (read_question(trial)) {
		int status;
		if (fork() == 0) {
			*ret = trial->question = (struct question){
				.elf_addrs = trial->elf_addrs.items,
				.count = trial->elf_addrs.count,
				.fd = memfd_create("early", 0),
			};
			return true;
		}
		if (wait(&status) < 0 || status != 0)
			_exit(EXIT_FAILURE);
	}
	_exit(EXIT_SUCCESS);
}

static struct part *convert(struct module_files *files, enum part_kind kind)
{
	int fd = memfd_create("whole", 0);
	check(convert_part(files, kind, NULL, fd, &failure));
	return open_part(fd);
}

int main(int argc, char **argv)
{
	struct trial trial = {.paths = argv + 1, .path_count = (unsigned)argc - 1};
	struct convert_host host = {.open_file = open_candidate,
				    .log = ignore_line,
				    .progress = ignore_progress,
				    .context = &trial,
				    .thread_count = 2};
	struct module_files *files = NULL;
	check(files_open(&host, open_candidate(&trial, NULL, 0, NULL), "", &files, &failure));
	trial.whole.parts[PART_SYMBOLS] = convert(files, PART_SYMBOLS);
	trial.whole.parts[PART_LINES] = convert(files, PART_LINES);

	host.thread_count = 1; /* or a thread would convert units while another inflates */
	host.take_question = take_question;
	host.end_question = end_question;
	convert(files, PART_LINES);
	while (read_question(&trial))
		puts("waits");
	fflush(stdout);
	_exit(EXIT_SUCCESS);
}
