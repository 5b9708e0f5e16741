/* Uses libsymd as a program would, and checks its promises. test_api.py runs each scenario, mapped
 * and over the socket: api_user SCENARIO mapped|rpc PROGRAM [ARG...]
 * PROGRAM has a function `leaf` on line 2 and `main` on line 3. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <symd.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : failed(__LINE__, #condition))
#define MUST(user, call) ((call) == 0 ? (void)0 : failed(__LINE__, (user)->err.message))

struct user {
	struct symd_options options;
	const char *path;
	char **args;
	struct symd *symd;
	struct symd_result *result;
	struct symd_module *module;
	uint64_t leaf;
	struct symd_error err;
};

static _Noreturn void failed(int line, const char *what)
{
	fprintf(stderr, "api_user.c:%d: %s\n", line, what);
	_exit(1);
}

static uint64_t address_of(struct user *u, struct symd_module *module, const char *name)
{
	const struct symd_match *matches;
	size_t count;
	MUST(u, symd_find(module, &name, 1, u->result, &matches, &count, &u->err));
	CHECK(count == 1);
	return matches->elf_addr;
}

static void begin(struct user *u)
{
	CHECK((u->result = symd_result_new()));
	MUST(u, symd_open(&u->options, &u->symd, &u->err));
	MUST(u, symd_module_open(u->symd, u->path, 0, &u->module, &u->err));
	u->leaf = address_of(u, u->module, "leaf");
}

static void end(struct user *u)
{
	symd_close(u->symd);
	symd_result_free(u->result);
}

static const struct symd_answer *ask(struct user *u, struct symd_module *module, uint64_t address)
{
	const struct symd_answer *answer;
	MUST(u, symd_symbolize(u->symd, &(struct symd_address){module, address, 0}, 1, 0, u->result,
			       &answer, &u->err));
	return answer;
}

static bool says(const struct symd_answer *answer, const char *function, uint32_t line)
{
	return answer->status == SYMD_OK && answer->frame_count == 1 &&
	       strcmp(answer->frames->function, function) == 0 && answer->frames->line == line;
}

static bool finds_leaf(struct user *u)
{
	return says(ask(u, u->module, u->leaf), "leaf", 2);
}

static const struct symd_daemon_info *daemon_info(struct user *u)
{
	const struct symd_daemon_info *info;
	MUST(u, symd_daemon_describe(u->symd, u->result, &info, &u->err));
	return info;
}

static struct symd_module *open_twin_by_build_id(struct user *u)
{
	size_t size;
	const uint8_t *id = symd_module_build_id(u->module, &size);
	struct symd_module *twin;
	MUST(u, symd_module_open_build_id(u->symd, id, size, &twin, &u->err));
	return twin;
}

static size_t open_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	CHECK(dir);
	size_t count = 0;
	while (readdir(dir))
		count++;
	closedir(dir);
	return count;
}

static void result_outlives_its_client(struct user *u)
{
	struct symd_module *unknown;
	MUST(u, symd_module_open_build_id(u->symd, "nobody's", 8, &unknown, &u->err));
	const struct symd_address addresses[] = {{u->module, u->leaf, 0}, {unknown, 0x1000, 0}};
	const struct symd_answer *answers;
	MUST(u, symd_symbolize(u->symd, addresses, 2, 0, u->result, &answers, &u->err));
	symd_close(u->symd);
	u->symd = NULL;

	CHECK(says(&answers[0], "leaf", 2) && strstr(answers[0].frames->file, "main.c"));
	CHECK(answers[1].status == SYMD_UNKNOWN_MODULE && answers[1].frame_count == 0);
	CHECK(answers[1].reason && strlen(answers[1].reason) > 0);
}

/* More addresses and more modules than one request may hold, and replies that fill the socket. */
static void huge_batch_keeps_its_order(struct user *u)
{
	enum {
		COUNT = 300000,
		MODULES = 4200
	};
	struct symd_module **modules = calloc(MODULES, sizeof(struct symd_module *));
	struct symd_address *addresses = calloc(COUNT, sizeof(*addresses));
	CHECK(modules && addresses);
	for (size_t i = 0; i < MODULES; i++)
		modules[i] = open_twin_by_build_id(u);
	uint64_t in_main = address_of(u, u->module, "main");
	for (size_t i = 0; i < COUNT; i++)
		addresses[i] = (struct symd_address){
			i % 3 ? modules[i % MODULES / 2 * 2 + i % 2] : u->module,
			i % 7 ? u->leaf : in_main + 1, i % 7 ? 0 : SYMD_RETURN_ADDRESS};

	const struct symd_answer *answers;
	MUST(u, symd_symbolize(u->symd, addresses, COUNT, 0, u->result, &answers, &u->err));
	for (size_t i = 0; i < COUNT; i++)
		CHECK(i % 7 ? says(&answers[i], "leaf", 2) : says(&answers[i], "main", 3));
	free(addresses);
	free(modules);
}

static void more_names_than_a_request_holds(struct user *u)
{
	enum {
		COUNT = 140000
	};
	const char **names = calloc(COUNT, sizeof(*names));
	CHECK(names);
	for (size_t i = 0; i < COUNT; i++)
		names[i] = i % 1000 ? "absent" : "leaf";

	const struct symd_match *matches;
	size_t count;
	MUST(u, symd_find(u->module, names, COUNT, u->result, &matches, &count, &u->err));
	CHECK(count == COUNT / 1000);
	for (size_t i = 0; i < count; i++)
		CHECK(matches[i].name_index == i * 1000 && matches[i].elf_addr == u->leaf);
	free(names);
}

/* The lines are first needed after the daemon that held the file has died. */
static void survives_a_killed_daemon(struct user *u)
{
	pid_t first = (pid_t)daemon_info(u)->pid;
	CHECK(kill(first, SIGKILL) == 0 && waitpid(first, NULL, 0) == first);
	CHECK(finds_leaf(u));
	CHECK((pid_t)daemon_info(u)->pid != first);
}

static void stop_waits_and_leaves_no_child(struct user *u)
{
	pid_t pid = (pid_t)daemon_info(u)->pid;
	MUST(u, symd_daemon_stop(u->symd, &u->err));
	CHECK(kill(pid, 0) < 0 && errno == ESRCH);
	MUST(u, symd_daemon_stop(u->symd, &u->err));
	CHECK(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
	CHECK(finds_leaf(u));
}

static void survives_eviction_by_another(struct user *u)
{
	CHECK(finds_leaf(u));
	MUST(u, symd_module_evict(open_twin_by_build_id(u), 0, &u->err));
	CHECK(finds_leaf(u));
}

static void parent_and_child_both_go_on(struct user *u)
{
	pid_t child = fork();
	CHECK(child >= 0);
	for (int i = 0; i < 200; i++)
		CHECK(finds_leaf(u) && daemon_info(u)->pid);
	if (child == 0)
		_exit(0);
	int status;
	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void spares_a_reused_descriptor(struct user *u)
{
	pid_t child = fork();
	if (child == 0) {
		closefrom(3);
		int mine = open("/dev/null", O_RDONLY);
		struct stat st;
		CHECK(finds_leaf(u) && fstat(mine, &st) == 0 && S_ISCHR(st.st_mode));
		_exit(0);
	}
	int status;
	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void on_tick(int signal)
{
	(void)signal;
}

static void goes_on_under_a_profilers_signals(struct user *u)
{
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick}, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
	MUST(u, symd_daemon_stop(u->symd, &u->err));
	for (int i = 0; i < 200; i++)
		CHECK(finds_leaf(u));
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
}

static void *use_own_client(void *model)
{
	const struct user *from = model;
	struct user u = {.options = from->options, .path = from->path};
	begin(&u);
	for (int i = 0; i < 100; i++)
		CHECK(finds_leaf(&u));
	end(&u);
	return NULL;
}

static void threads_have_their_own_clients(struct user *u)
{
	pthread_t threads[4];
	for (size_t i = 0; i < 4; i++)
		CHECK(pthread_create(&threads[i], NULL, use_own_client, u) == 0);
	for (size_t i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

static void modules_hold_no_descriptors(struct user *u)
{
	size_t before = open_descriptors();
	struct symd_module *again;
	MUST(u, symd_module_open(u->symd, u->path, SYMD_PART_LINES, &again, &u->err));
	CHECK(says(ask(u, again, u->leaf), "leaf", 2) && open_descriptors() == before);
}

static void a_deleted_file_serves_by_descriptor(struct user *u)
{
	int fd = open(u->path, O_RDONLY);
	struct symd_module *module;
	MUST(u, symd_module_open_fd(u->symd, fd, NULL, 0, &module, &u->err));
	CHECK(close(fd) == 0 && unlink(u->path) == 0);
	MUST(u, symd_daemon_stop(u->symd, &u->err));
	CHECK(says(ask(u, module, u->leaf), "leaf", 2));
}

/* ARG: another program. */
static void a_replaced_file_is_not_used(struct user *u)
{
	MUST(u, symd_daemon_stop(u->symd, &u->err));
	CHECK(rename(u->args[0], u->path) == 0);
	const struct symd_answer *answer = ask(u, u->module, u->leaf);
	CHECK(answer->status == SYMD_NEEDS_FILE && strcmp(answer->symbol_name, "leaf") == 0);
}

static void a_touched_file_is_still_used(struct user *u)
{
	MUST(u, symd_daemon_stop(u->symd, &u->err));
	CHECK(chmod(u->path, 0700) == 0 && chdir("/") == 0);
	CHECK(finds_leaf(u));
}

/* ARGS: the program's debug file, and where it is to turn up. */
static void debug_file_turns_up(struct user *u, bool refresh)
{
	const struct symd_answer *before = ask(u, u->module, u->leaf);
	CHECK(says(before, "leaf", 0));
	struct symd_result *old = u->result;
	CHECK((u->result = symd_result_new()));

	CHECK(rename(u->args[0], u->args[1]) == 0);
	if (refresh)
		symd_module_refresh(u->module);
	for (int waits = 0; !finds_leaf(u); waits++) {
		CHECK(!refresh && waits < 600);
		usleep(50000);
	}
	CHECK(says(before, "leaf", 0));
	symd_result_free(old);
}

static void late_debug_file_is_noticed(struct user *u)
{
	debug_file_turns_up(u, false);
}

static void late_debug_file_is_found_on_refresh(struct user *u)
{
	debug_file_turns_up(u, true);
}

/* PROGRAM lacks its debug file, so its module is due for a second look after a second. */
static void a_mapped_module_outlasts_the_daemon(struct user *u)
{
	end(u);
	u->options.flags |= SYMD_NO_START;
	begin(u);
	CHECK(says(ask(u, u->module, u->leaf), "leaf", 0));
	MUST(u, symd_daemon_stop(u->symd, &u->err));
	usleep(1100000);
	for (int i = 0; i < 2; i++)
		CHECK(says(ask(u, u->module, u->leaf), "leaf", 0));
}

static void wrong_calls_are_refused(struct user *u)
{
	const struct symd_answer *answers;
	struct symd_address address = {u->module, u->leaf, 1 << 20};
	CHECK(symd_symbolize(u->symd, &address, 1, 0, u->result, &answers, NULL) == -EINVAL);
	address.flags = 0;
	CHECK(symd_symbolize(u->symd, &address, 1, 1 << 20, u->result, &answers, NULL) == -EINVAL);
	address.module = NULL;
	CHECK(symd_symbolize(u->symd, &address, 1, 0, u->result, &answers, NULL) == -EINVAL);
	CHECK(symd_symbolize(u->symd, NULL, 0, 0, u->result, &answers, NULL) == 0);

	struct symd_module *module;
	CHECK(symd_module_open(u->symd, "/nonexistent", 0, &module, &u->err) == -ENOENT);
	CHECK(u->err.code == ENOENT && strstr(u->err.message, "/nonexistent"));
	CHECK(symd_module_open(u->symd, "/etc/passwd", 0, &module, NULL) == -ENOEXEC);
	CHECK(symd_module_open(u->symd, u->path, 1 << 20, &module, NULL) == -EINVAL);
	CHECK(symd_module_open_build_id(u->symd, "", 0, &module, NULL) == -EINVAL);
	CHECK(symd_module_open_fd(u->symd, open(u->path, O_PATH), "it", 0, &module, NULL) ==
	      -EBADF);
	CHECK(finds_leaf(u));
}

static void options_of_other_releases(struct user *u)
{
	struct symd *other;
	struct {
		struct symd_options known;
		uint64_t later;
	} newer = {{.size = sizeof(newer)}, .later = 1};
	CHECK(symd_open(&newer.known, &other, NULL) == -EOPNOTSUPP);
	CHECK(symd_open(&(struct symd_options){0}, &other, NULL) == -EINVAL);

	struct symd_options older = {offsetof(struct symd_options, socket_path),
				     .socket_path = "/unread"};
	MUST(u, symd_open(&older, &other, &u->err));
	const struct symd_answer *answers;
	CHECK(symd_symbolize(other, &(struct symd_address){u->module, u->leaf, 0}, 1, 0, u->result,
			     &answers, NULL) == -EINVAL);
	symd_close(other);
}

#define SCENARIO(function)                                                                         \
	{                                                                                          \
#function, function                                                                \
	}

static const struct {
	const char *name;
	void (*run)(struct user *u);
} scenarios[] = {
	// clang-format off
	SCENARIO(result_outlives_its_client),
	SCENARIO(huge_batch_keeps_its_order),
	SCENARIO(more_names_than_a_request_holds),
	SCENARIO(survives_a_killed_daemon),
	SCENARIO(stop_waits_and_leaves_no_child),
	SCENARIO(survives_eviction_by_another),
	SCENARIO(parent_and_child_both_go_on),
	SCENARIO(spares_a_reused_descriptor),
	SCENARIO(goes_on_under_a_profilers_signals),
	SCENARIO(threads_have_their_own_clients),
	SCENARIO(modules_hold_no_descriptors),
	SCENARIO(a_deleted_file_serves_by_descriptor),
	SCENARIO(a_replaced_file_is_not_used),
	SCENARIO(a_touched_file_is_still_used),
	SCENARIO(late_debug_file_is_noticed),
	SCENARIO(late_debug_file_is_found_on_refresh),
	SCENARIO(a_mapped_module_outlasts_the_daemon),
	SCENARIO(wrong_calls_are_refused),
	SCENARIO(options_of_other_releases),
	// clang-format on
};

int main(int argc, char **argv)
{
	CHECK(argc >= 4);
	struct user u = {
		.options = {sizeof(u.options),
			    .flags = strcmp(argv[2], "rpc") == 0 ? SYMD_NO_MAP : 0},
		.path = argv[3],
		.args = argv + 4,
	};
	for (size_t i = 0; i < sizeof(scenarios) / sizeof(*scenarios); i++)
		if (strcmp(argv[1], scenarios[i].name) == 0) {
			begin(&u);
			scenarios[i].run(&u);
			end(&u);
			return 0;
		}
	failed(__LINE__, "no such scenario");
}
