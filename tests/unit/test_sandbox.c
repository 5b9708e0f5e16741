/* Each attempt is made in a confined child, and in a free one to show that it could succeed. */

#include "testing.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/helpers/sandbox.h"

#define MEMORY_LIMIT (256 * MIB)

enum outcome {
	SUCCEEDED,
	REFUSED,
	NOT_CONFINED
};

static enum outcome attempt(bool (*action)(pid_t parent), bool confined)
{
	pid_t parent = getpid(), pid = fork();
	if (pid == 0) {
		struct sandbox_limits limits = {.memory_bytes = MEMORY_LIMIT, .cpu_seconds = 10};
		if (confined && sandbox_enter(&limits, NULL) < 0)
			_exit(NOT_CONFINED);
		_exit(action(parent) ? SUCCEEDED : REFUSED);
	}
	int status;
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}

static bool open_a_file(UNUSED pid_t parent)
{
	return open("/dev/null", O_RDONLY) >= 0;
}

static bool make_a_socket(UNUSED pid_t parent)
{
	return socket(AF_UNIX, SOCK_STREAM, 0) >= 0 ||
	       socketpair(AF_UNIX, SOCK_STREAM, 0, (int[2]){0}) == 0;
}

static bool start_a_program(UNUSED pid_t parent)
{
	return execl("/bin/true", "true", NULL) == 0;
}

static bool start_a_process(UNUSED pid_t parent)
{
	long pid = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (pid == 0)
		syscall(SYS_exit_group, 0);
	return pid > 0;
}

static bool signal_another_process(pid_t parent)
{
	return kill(parent, 0) == 0 || tgkill(parent, parent, 0) == 0;
}

static bool can_map(size_t size, int protection, int flags)
{
	return mmap(NULL, size, protection, flags | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static bool map_new_code(UNUSED pid_t parent)
{
	return can_map(MIB, PROT_READ | PROT_EXEC, MAP_PRIVATE);
}

static bool take_uncounted_memory(UNUSED pid_t parent)
{
	return can_map(MIB, PROT_WRITE, MAP_SHARED) ||
	       can_map(MIB, PROT_WRITE, MAP_PRIVATE | MAP_GROWSDOWN);
}

static bool change_a_limit(UNUSED pid_t parent)
{
	return setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0;
}

static UNUSED bool take_too_much_memory(UNUSED pid_t parent)
{
	return can_map(MEMORY_LIMIT, PROT_WRITE, MAP_PRIVATE);
}

static void is_refused(void **state)
{
	bool (*const *action)(pid_t) = *state;
	assert_int_equal(attempt(*action, false), SUCCEEDED);
	assert_int_equal(attempt(*action, true), REFUSED);
}

static void *allocate(UNUSED void *context)
{
	return malloc(MIB);
}

static bool compute_on_a_thread(UNUSED pid_t parent)
{
	pthread_t thread;
	void *memory = NULL;
	return pthread_create(&thread, NULL, allocate, NULL) == 0 &&
	       pthread_join(thread, &memory) == 0 && memory;
}

static void threads_and_memory_are_allowed(UNUSED void **state)
{
	assert_int_equal(attempt(compute_on_a_thread, true), SUCCEEDED);
}

#define CANNOT(action)                                                                             \
	{                                                                                          \
		"cannot_" #action, is_refused, NULL, NULL, (bool (*[])(pid_t))                     \
		{                                                                                  \
			action                                                                     \
		}                                                                                  \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CANNOT(open_a_file),
		CANNOT(make_a_socket),
		CANNOT(start_a_program),
		CANNOT(start_a_process),
		CANNOT(signal_another_process),
		CANNOT(map_new_code),
		CANNOT(take_uncounted_memory),
		CANNOT(change_a_limit),
#ifndef SYMD_SANITIZED
		CANNOT(take_too_much_memory),
#endif
		cmocka_unit_test(threads_and_memory_are_allowed),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
