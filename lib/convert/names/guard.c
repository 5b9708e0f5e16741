#include "convert/names/guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdalign.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define STACK_SIZE (64 * MIB)
#define HEAP_SIZE (16 * MIB)
#define TICK_NS 50000000
/* One of the few that ThreadSanitizer delivers at once, even into a loop that it cannot see. */
#define TICK_SIGNAL SIGPIPE

struct heap_block {
	size_t size;
	alignas(max_align_t) char data[];
};

struct guard {
	pthread_t thread;
	void (*work)(void *context);
	void *context;
	int failure; /* a positive errno */

	char *heap;
	size_t heap_used;

	sigjmp_buf give_up;
	volatile sig_atomic_t is_busy;
	volatile sig_atomic_t has_ticked; /* during this call */
};

/* The libraries hand their allocator no context. */
static _Thread_local struct guard *own_guard;

void guard_abort(void)
{
	siglongjmp(own_guard->give_up, 1);
}

void *guard_malloc(size_t size)
{
	struct guard *guard = own_guard;
	size_t units = size / sizeof(struct heap_block) + 2;
	if (units > (HEAP_SIZE - guard->heap_used) / sizeof(struct heap_block))
		guard_abort();

	struct heap_block *block = (void *)(guard->heap + guard->heap_used);
	guard->heap_used += units * sizeof(*block);
	block->size = size;
	return block->data;
}

void *guard_realloc(void *old, size_t size)
{
	void *memory = guard_malloc(size);
	if (old)
		memcpy(memory, old, MIN(size, ((struct heap_block *)old)[-1].size));
	return memory;
}

void guard_free(UNUSED void *memory)
{
}

bool guard_call(bool (*call)(void *context), void *context)
{
	if (sigsetjmp(own_guard->give_up, false)) {
		own_guard->is_busy = false;
		return false;
	}
	own_guard->heap_used = 0;
	own_guard->has_ticked = false;
	own_guard->is_busy = true;
	bool ok = call(context);
	own_guard->is_busy = false;
	return ok;
}

static void on_tick(UNUSED int signal, siginfo_t *info, UNUSED void *context)
{
	if (info->si_code != SI_TIMER)
		return;
	if (own_guard->is_busy && own_guard->has_ticked)
		guard_abort();
	own_guard->has_ticked = true;
}

static void *run_thread(void *context)
{
	struct guard *guard = own_guard = context;
	struct sigevent event = {
		.sigev_notify = SIGEV_THREAD_ID,
		.sigev_signo = TICK_SIGNAL,
		._sigev_un._tid = gettid(),
	};
	timer_t timer;
	AUTO_FREE char *heap = guard->heap = malloc(HEAP_SIZE);
	if (!heap || timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) < 0) {
		guard->failure = heap ? errno : ENOMEM;
		return NULL;
	}

	sigset_t ticks;
	sigemptyset(&ticks);
	sigaddset(&ticks, TICK_SIGNAL);
	pthread_sigmask(SIG_UNBLOCK, &ticks, NULL);
	timer_settime(timer, 0, &(struct itimerspec){{0, TICK_NS}, {0, TICK_NS}}, NULL);
	guard->work(guard->context);
	timer_delete(timer);
	return NULL;
}

int guard_run(unsigned thread_count, void (*work)(void *context), void *context,
	      struct symd_error *err)
{
	struct sigaction previous;
	struct sigaction action = {.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_NODEFER};
	sigaction(TICK_SIGNAL, &action, &previous);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);

	struct guard guards[GUARD_MAX_THREADS];
	unsigned started = 0;
	int failure;
	do {
		struct guard *guard = &guards[started];
		*guard = (struct guard){.work = work, .context = context};
		failure = pthread_create(&guard->thread, &attributes, run_thread, guard);
	} while (!failure && ++started < MIN(thread_count, GUARD_MAX_THREADS));

	bool has_worked = false;
	for (unsigned i = 0; i < started; i++) {
		pthread_join(guards[i].thread, NULL);
		failure = guards[i].failure;
		has_worked |= !failure;
	}
	pthread_attr_destroy(&attributes);
	sigaction(TICK_SIGNAL, &previous, NULL);

	errno = failure;
	return has_worked ? 0 : fail_errno(err, "cannot start the demangler");
}
