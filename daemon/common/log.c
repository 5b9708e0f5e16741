#include "daemon/common/log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#include "base/io.h"
#include "base/text.h"

#define WINDOW_MS 10000
#define LINES_PER_WINDOW 100
#define LOSS_REPORT_INTERVAL_MS 1000
#define CLOSE_WAIT_S 1

/* What the thread uses. It outlives the logger if the thread is stuck. */
struct log_writer {
	pthread_t thread;
	int fd; /* the pipe's other end */
	bool to_journal;
	_Atomic uint64_t lost_count;
	char lines[64 * KIB]; /* all that a pipe holds, so that no line is split */
};

/* The variable is inherited, so it counts only if it describes our own stream (systemd.exec). */
static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat st;
	if (!stream || fstat(STDERR_FILENO, &st) < 0)
		return false;

	char ours[48];
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino);
	return strcmp(stream, ours) == 0;
}

static void start_line(const struct log_writer *writer, int priority, struct buffer *out)
{
	if (writer->to_journal)
		buffer_printf(out, "<%d>", priority);
	else
		buffer_append_text(out, "symd: ");
}

/* Returns how many of the lines could not be written. */
static uint64_t write_lines(const char *lines, size_t size)
{
	const char *end = lines + size;
	while (lines < end) {
		ssize_t written = write(STDERR_FILENO, lines, (size_t)(end - lines));
		if (written >= 0)
			lines += written;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
		else if (errno != EINTR)
			break;
	}
	uint64_t lost_count = 0;
	for (; lines < end; lines++)
		lost_count += *lines == '\n';
	return lost_count;
}

static void report_losses(struct log_writer *writer)
{
	uint64_t count = writer->lost_count;
	if (count == 0)
		return;
	SCOPED(buffer) out = {0};
	start_line(writer, LOG_WARNING, &out);
	buffer_printf(&out, "%" PRIu64 " lines were left out of the log\n", count);
	if (!out.failed && write_lines(buffer_text(&out), out.size) == 0)
		writer->lost_count -= count;
}

static void *copy_lines(void *context)
{
	struct log_writer *writer = context;
	uint64_t report_ms = 0;
	for (ssize_t size = -1; size != 0;) {
		poll(&(struct pollfd){.fd = writer->fd, .events = POLLIN}, 1,
		     LOSS_REPORT_INTERVAL_MS);
		size = read(writer->fd, writer->lines, sizeof(writer->lines));
		if (size > 0)
			writer->lost_count += write_lines(writer->lines, (size_t)size);
		if (size == 0 || monotonic_ms() >= report_ms) {
			report_losses(writer);
			report_ms = monotonic_ms() + LOSS_REPORT_INTERVAL_MS;
		}
	}
	return NULL;
}

/* The thread takes no signal, so a write to a terminal from the background stops nothing. */
static int start_writer(struct log_writer *writer)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int code = pthread_create(&writer->thread, NULL, copy_lines, writer);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (code == 0)
		pthread_setname_np(writer->thread, "log");
	return code;
}

int logger_open(struct logger *logger, bool verbose, struct symd_error *err)
{
	AUTO_FREE struct log_writer *writer = calloc(1, sizeof(*writer));
	int ends[2];
	if (!writer || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return fail_errno(err, "cannot open the log");
	writer->fd = ends[0];
	writer->to_journal = stderr_is_journal();
	int code = start_writer(writer);
	if (code) {
		close(ends[0]);
		close(ends[1]);
		return fail(err, code, "cannot start a thread: %s", strerrordesc_np(code));
	}

	*logger = (struct logger){
		.fd = ends[1],
		.writer = MOVE(writer),
		.least_urgent = verbose ? LOG_DEBUG : LOG_INFO,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
	};
	return 0;
}

void logger_clear(struct logger *logger)
{
	if (!logger->writer)
		return;
	struct log_writer *writer = logger->writer;
	close(logger->fd);
	struct timespec deadline;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += CLOSE_WAIT_S;
	if (pthread_timedjoin_np(writer->thread, NULL, &deadline) != 0) {
		pthread_detach(writer->thread);
		return;
	}
	close(writer->fd);
	free(MOVE(logger->writer));
}

static bool admit(struct logger *logger)
{
	uint64_t now_ms = monotonic_ms();
	pthread_mutex_lock(&logger->mutex);
	if (now_ms >= logger->window_end_ms) {
		logger->window_end_ms = now_ms + WINDOW_MS;
		logger->lines_in_window = 0;
	}
	bool admitted = ++logger->lines_in_window <= LINES_PER_WINDOW;
	pthread_mutex_unlock(&logger->mutex);
	return admitted;
}

void log_line(struct logger *logger, int priority, const char *format, ...)
{
	if (priority > logger->least_urgent)
		return;
	if (!admit(logger)) {
		logger->writer->lost_count++;
		return;
	}

	SCOPED(buffer) text = {0};
	va_list args;
	va_start(args, format);
	buffer_vprintf(&text, format, args);
	va_end(args);

	SCOPED(buffer) out = {0};
	start_line(logger->writer, priority, &out);
	text_append_escaped(&out, buffer_text(&text));
	/* A pipe takes this much whole or not at all. */
	out.size = MIN(out.size, PIPE_BUF - 1);
	buffer_append_char(&out, '\n');
	if (out.failed || write(logger->fd, out.data, out.size) < 0)
		logger->writer->lost_count++;
}
