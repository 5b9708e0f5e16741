/* libiberty can be made to print gigabytes, to recurse deeply or to spin, so it runs on a large
 * stack, under a cap on output and a timer. A name that trips one of them stays mangled, and costs
 * only itself. */
#include "convert/names/demangle.h"

#include <libiberty/demangle.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <time.h>

#define MAX_MANGLED_SIZE (64 * KIB)
#define MAX_DEMANGLED_SIZE (256 * KIB)
#define STACK_SIZE (64 * MIB)
#define TICK_NS 50000000
/* One of the few that ThreadSanitizer delivers at once, even into a loop that it cannot see. */
#define TICK_SIGNAL SIGPIPE

struct demangler {
	const struct part *parent;
	uint32_t *offsets;
	struct buffer strings;
	int failure; /* a positive errno */

	char mangled[MAX_MANGLED_SIZE + 1];
	char output[MAX_DEMANGLED_SIZE];
	size_t output_size;

	sigjmp_buf give_up;
	volatile sig_atomic_t is_busy;
	volatile sig_atomic_t has_ticked; /* during this name */
};

static void on_tick(UNUSED int signal, siginfo_t *info, UNUSED void *context)
{
	struct demangler *demangler = info->si_value.sival_ptr;
	if (info->si_code != SI_TIMER)
		return;
	if (demangler->is_busy && demangler->has_ticked)
		siglongjmp(demangler->give_up, 1);
	demangler->has_ticked = true;
}

static void on_output(const char *text, size_t size, void *context)
{
	struct demangler *demangler = context;
	if (size > MAX_DEMANGLED_SIZE - demangler->output_size)
		siglongjmp(demangler->give_up, 1);
	memcpy(demangler->output + demangler->output_size, text, size);
	demangler->output_size += size;
}

/* Rust comes first, since its legacy names are also valid C++ names, hash and all. */
static bool try_demanglers(struct demangler *demangler)
{
	demangler->output_size = 0;
	if (rust_demangle_callback(demangler->mangled, 0, on_output, demangler))
		return true;
	demangler->output_size = 0;
	return cplus_demangle_v3_callback(demangler->mangled,
					  DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
					  on_output, demangler);
}

static bool demangle_guarded(struct demangler *demangler)
{
	if (sigsetjmp(demangler->give_up, false)) {
		demangler->is_busy = false;
		return false;
	}
	demangler->has_ticked = false;
	demangler->is_busy = true;
	bool ok = try_demanglers(demangler);
	demangler->is_busy = false;
	return ok;
}

/* Returns the offset of the source name, or 0. A suffix such as "@plt" is kept. */
static uint32_t add_name(struct demangler *demangler, const char *name)
{
	if (!name || name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
		return 0;
	const char *suffix = strchrnul(name, '@');
	size_t offset = demangler->strings.size;
	if ((size_t)(suffix - name) > MAX_MANGLED_SIZE || offset > UINT32_MAX)
		return 0;

	*(char *)mempcpy(demangler->mangled, name, suffix - name) = '\0';
	if (!demangle_guarded(demangler) || memchr(demangler->output, 0, demangler->output_size))
		return 0;
	buffer_append(&demangler->strings, demangler->output, demangler->output_size);
	buffer_append_string(&demangler->strings, suffix, strlen(suffix));
	return (uint32_t)offset;
}

static const struct table *named_items(const struct part *part)
{
	return part->header->kind == PART_SYMBOLS ? &part->symbols.symbols : &part->lines.functions;
}

static const char *item_name(const struct part *part, uint32_t index)
{
	if (part->header->kind == PART_SYMBOLS)
		return symbol_string(&part->symbols, index, SYMBOL_NAME);
	return string_or_null(part->lines.strings,
			      table_get(&part->lines.functions, index, FUNCTION_NAME));
}

static void *add_names(void *context)
{
	struct demangler *demangler = context;
	struct sigevent event = {
		.sigev_notify = SIGEV_THREAD_ID,
		.sigev_signo = TICK_SIGNAL,
		.sigev_value.sival_ptr = demangler,
		._sigev_un._tid = gettid(),
	};
	timer_t timer;
	if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) < 0) {
		demangler->failure = errno;
		return NULL;
	}

	sigset_t ticks;
	sigemptyset(&ticks);
	sigaddset(&ticks, TICK_SIGNAL);
	pthread_sigmask(SIG_UNBLOCK, &ticks, NULL);
	timer_settime(timer, 0, &(struct itimerspec){{0, TICK_NS}, {0, TICK_NS}}, NULL);
	for (uint32_t i = 0; i < named_items(demangler->parent)->count; i++)
		demangler->offsets[i] = add_name(demangler, item_name(demangler->parent, i));
	timer_delete(timer);
	return NULL;
}

static int run_demangler(struct demangler *demangler, struct symd_error *err)
{
	struct sigaction previous;
	struct sigaction action = {.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_NODEFER};
	sigaction(TICK_SIGNAL, &action, &previous);

	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	int failure = pthread_create(&thread, &attributes, add_names, demangler);
	pthread_attr_destroy(&attributes);
	if (!failure)
		pthread_join(thread, NULL);
	sigaction(TICK_SIGNAL, &previous, NULL);

	errno = failure ? failure : demangler->failure;
	return errno ? fail_errno(err, "cannot start the demangler") : 0;
}

int convert_demangled(UNUSED const struct convert_host *host, const struct part *parent, int fd,
		      struct symd_error *err)
{
	uint32_t count = named_items(parent)->count;
	AUTO_FREE struct demangler *demangler = calloc(1, sizeof(*demangler));
	AUTO_FREE uint32_t *offsets = calloc((size_t)count + 1, sizeof(*offsets));
	if (!demangler || !offsets)
		return fail_memory(err, "demangling names");

	demangler->parent = parent;
	demangler->offsets = offsets;
	buffer_append_char(&demangler->strings, '\0');
	int r = run_demangler(demangler, err);
	SCOPED(buffer) strings = demangler->strings;
	if (r < 0)
		return r;

	SCOPED(part_writer) writer =
		part_writer_start(fd, part_kind_companion(parent->header->kind), parent->build_id);
	writer.header.parent_checksum = parent->header->checksum;
	table_write32(&writer, CHUNK_DEMANGLED_NAMES, offsets, count, 1);
	part_writer_add_buffer(&writer, CHUNK_STRINGS, &strings);
	return part_writer_finish(&writer, err);
}
