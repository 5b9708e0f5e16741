/* Starting a thread here takes 49 µs. OpenMP reuses one in 1 µs, but exits if it cannot start. */
#include "convert/builders/parallel.h"

#include <pthread.h>

struct parallel_thread {
	pthread_t id;
	void (*work)(void *context, unsigned thread);
	void *context;
	unsigned number;
};

static void *run(void *argument)
{
	struct parallel_thread *thread = argument;
	thread->work(thread->context, thread->number);
	return NULL;
}

void run_in_parallel(unsigned thread_count, void (*work)(void *context, unsigned thread),
		     void *context)
{
	struct parallel_thread threads[MAX_THREADS];
	unsigned started = 1;
	for (; started < MIN(thread_count, MAX_THREADS); started++) {
		struct parallel_thread *thread = &threads[started];
		*thread = (struct parallel_thread){
			.work = work, .context = context, .number = started};
		if (pthread_create(&thread->id, NULL, run, thread) != 0)
			break;
	}
	work(context, 0);
	while (--started)
		pthread_join(threads[started].id, NULL);
}
