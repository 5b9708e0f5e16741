#include "daemon/common/pool.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/io.h"

#define BULK_NICENESS 10

TAILQ_HEAD(task_list, task);

struct pool_thread {
	struct pool *pool;
	pthread_t thread;
	bool busy;
	uint64_t owner; /* while busy */
};

struct pool {
	const char *name;
	bool is_bulk;
	size_t share;
	size_t thread_limit;
	int done_fd;
	struct event *done_event;
	size_t unfinished; /* the loop's own count */

	pthread_mutex_t mutex; /* guards all below */
	pthread_cond_t has_work;
	struct task_list waiting;
	struct task_list finished;
	bool closing;
	size_t thread_count;
	struct pool_thread workers[];
};

static size_t running_for(const struct pool *pool, uint64_t owner)
{
	size_t count = 0;
	for (size_t i = 0; i < pool->thread_count; i++)
		count += pool->workers[i].busy && pool->workers[i].owner == owner;
	return count;
}

static struct task *choose_task(const struct pool *pool)
{
	struct task *task, *chosen = NULL;
	size_t fewest = pool->share;
	TAILQ_FOREACH(task, &pool->waiting, link) {
		size_t running = running_for(pool, task->owner);
		if (running < fewest) {
			chosen = task;
			fewest = running;
		}
		if (fewest == 0)
			break;
	}
	return chosen;
}

/* The mutex is held before and after. */
static void run_task(struct pool_thread *worker, struct task *task)
{
	struct pool *pool = worker->pool;
	TAILQ_REMOVE(&pool->waiting, task, link);
	worker->busy = true;
	worker->owner = task->owner;
	pthread_mutex_unlock(&pool->mutex);

	task->run(task);

	pthread_mutex_lock(&pool->mutex);
	worker->busy = false;
	TAILQ_INSERT_TAIL(&pool->finished, task, link);
	pthread_mutex_unlock(&pool->mutex);
	eventfd_write(pool->done_fd, 1);
	pthread_mutex_lock(&pool->mutex);
}

static void *work(void *context)
{
	struct pool_thread *worker = context;
	struct pool *pool = worker->pool;
	pthread_setname_np(pthread_self(), pool->name);
	if (pool->is_bulk)
		setpriority(PRIO_PROCESS, (id_t)gettid(), BULK_NICENESS);

	pthread_mutex_lock(&pool->mutex);
	while (!pool->closing) {
		struct task *task = choose_task(pool);
		if (task)
			run_task(worker, task);
		else
			pthread_cond_wait(&pool->has_work, &pool->mutex);
	}
	pthread_mutex_unlock(&pool->mutex);
	return NULL;
}

static int add_thread(struct pool *pool)
{
	struct pool_thread *worker = &pool->workers[pool->thread_count];
	worker->pool = pool;
	int code = pthread_create(&worker->thread, NULL, work, worker);
	pool->thread_count += code == 0;
	return code;
}

static void collect_finished(int fd, UNUSED short what, void *context)
{
	struct pool *pool = context;
	eventfd_read(fd, &(eventfd_t){0});

	struct task_list finished = TAILQ_HEAD_INITIALIZER(finished);
	pthread_mutex_lock(&pool->mutex);
	TAILQ_CONCAT(&finished, &pool->finished, link);
	pthread_mutex_unlock(&pool->mutex);

	for (struct task *task = TAILQ_FIRST(&finished), *next; task; task = next) {
		next = TAILQ_NEXT(task, link);
		pool->unfinished--;
		task->done(task);
	}
}

int pool_new(struct event_base *base, const struct pool_plan *plan, struct pool **ret,
	     struct symd_error *err)
{
	size_t thread_limit = plan->share + plan->spare;
	struct pool *pool = calloc(1, sizeof(*pool) + thread_limit * sizeof(struct pool_thread));
	*ret = pool;
	if (!pool)
		return fail_memory(err, "starting threads");
	*pool = (struct pool){
		.name = plan->name,
		.is_bulk = plan->is_bulk,
		.share = plan->share,
		.thread_limit = thread_limit,
		.done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.has_work = PTHREAD_COND_INITIALIZER,
		.waiting = TAILQ_HEAD_INITIALIZER(pool->waiting),
		.finished = TAILQ_HEAD_INITIALIZER(pool->finished),
	};
	if (pool->done_fd < 0)
		return fail_errno(err, "cannot start threads");
	pool->done_event =
		event_new(base, pool->done_fd, EV_READ | EV_PERSIST, collect_finished, pool);
	if (!pool->done_event || event_add(pool->done_event, NULL) < 0)
		return fail_memory(err, "starting threads");

	/* With one thread for certain, failing to start another costs only time. */
	pthread_mutex_lock(&pool->mutex);
	errno = add_thread(pool);
	pthread_mutex_unlock(&pool->mutex);
	return pool->thread_count ? 0 : fail_errno(err, "cannot start a thread");
}

void pool_free(struct pool *pool)
{
	if (!pool)
		return;
	pthread_mutex_lock(&pool->mutex);
	pool->closing = true;
	pthread_cond_broadcast(&pool->has_work);
	pthread_mutex_unlock(&pool->mutex);
	for (size_t i = 0; i < pool->thread_count; i++)
		pthread_join(pool->workers[i].thread, NULL);

	if (pool->done_event)
		event_free(pool->done_event);
	close_owned(&pool->done_fd);
	free(pool);
}

void pool_submit(struct pool *pool, struct task *task)
{
	pool->unfinished++;
	pthread_mutex_lock(&pool->mutex);
	TAILQ_INSERT_TAIL(&pool->waiting, task, link);
	if (pool->thread_count < MIN(pool->unfinished, pool->thread_limit))
		add_thread(pool);
	pthread_mutex_unlock(&pool->mutex);
	pthread_cond_signal(&pool->has_work);
}

bool pool_is_idle(const struct pool *pool)
{
	return !pool->unfinished;
}
