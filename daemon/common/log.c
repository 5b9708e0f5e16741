#include "daemon/common/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

#define WINDOW_MS 10000
#define LINES_PER_WINDOW 100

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

void logger_init(struct logger *logger, bool verbose)
{
	*logger = (struct logger){
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.least_urgent = verbose ? LOG_DEBUG : LOG_INFO,
		.to_journal = stderr_is_journal(),
	};
}

static bool admit(struct logger *logger, uint64_t *ret_dropped)
{
	uint64_t now_ms = monotonic_ms();
	pthread_mutex_lock(&logger->mutex);
	if (now_ms >= logger->window_end_ms) {
		*ret_dropped = MAX(logger->lines_in_window, LINES_PER_WINDOW) - LINES_PER_WINDOW;
		logger->window_end_ms = now_ms + WINDOW_MS;
		logger->lines_in_window = 0;
	}
	bool admitted = ++logger->lines_in_window <= LINES_PER_WINDOW;
	pthread_mutex_unlock(&logger->mutex);
	return admitted;
}

static void start_line(const struct logger *logger, int priority, struct buffer *out)
{
	if (logger->to_journal)
		buffer_printf(out, "<%d>", priority);
	else
		buffer_append_text(out, "symd: ");
}

void log_line(struct logger *logger, int priority, const char *format, ...)
{
	uint64_t dropped = 0;
	if (priority > logger->least_urgent || !admit(logger, &dropped))
		return;

	SCOPED(buffer) text = {0};
	va_list args;
	va_start(args, format);
	buffer_vprintf(&text, format, args);
	va_end(args);

	SCOPED(buffer) out = {0};
	if (dropped) {
		start_line(logger, LOG_WARNING, &out);
		buffer_printf(&out, "%" PRIu64 " lines were left out of the log\n", dropped);
	}
	start_line(logger, priority, &out);
	text_append_escaped(&out, buffer_text(&text));
	buffer_append_char(&out, '\n');
	write_all(STDERR_FILENO, out.data, out.size);
}
