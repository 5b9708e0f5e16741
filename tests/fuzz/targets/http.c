/* An HTTP request to a real daemon, which serves the tiny module: a byte that chooses the method
 * and the media type, the path and a newline, and then the body. It must get a sound reply. */

#include <event2/listener.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "base/io.h"
#include "daemon/requests/json_reader.h"

#include "fuzz.h"
#include "proto/routes.h"
#include "world.h"

#define MAX_INPUT_SIZE (32 * KIB) /* fits a socket's buffer */
#define IS_GET 1
#define IN_PROTOBUF 2
#define CHANGES 4 /* PUT in place of POST, and DELETE in place of GET */
#define IS_FORM 8

static void start_serving(struct daemon *daemon)
{
	SCOPED(buffer) path = {0};
	buffer_printf(&path, "%s/.build-id/6d", daemon->globals.config->cache_dir);
	make_directories(buffer_text(&path));
	buffer_append_text(&path, "/6f6475.debug");
	const char *folder = daemon->globals.config->cache_dir;
	SCOPED(buffer) tokens = {0};
	buffer_printf(&tokens, "%s/symd-token", folder);
	AUTO_CLOSE int fd = creat(buffer_text(&tokens), 0600);
	if (symlink(FUZZ_MODULE, buffer_text(&path)) < 0 || unsetenv("SYMD_TOKEN") < 0 ||
	    dprintf(fd, "fuzz tenant=fuzz write") < 0 ||
	    setenv("CREDENTIALS_DIRECTORY", folder, true) < 0 ||
	    http_server_open(&daemon->dispatcher, &daemon->http, NULL) < 0)
		abort();
}

/* Closing it sends a reset, so that no port lingers. */
static int connect_to(const struct http_server *server)
{
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (getsockname(evconnlistener_get_fd(server->listener), (void *)&address, &size) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)) ||
	    TEMP_FAILURE_RETRY(connect(fd, (void *)&address, size)) < 0)
		abort();
	return fd;
}

static void send_request(int fd, uint8_t choices, struct bytes path, struct bytes body)
{
	static const char *const methods[2][2] = {{"POST", "GET"}, {"PUT", "DELETE"}};
	const char *type = choices & IN_PROTOBUF ? PROTOBUF_MEDIA_TYPE : "application/json";
	if (choices & IS_FORM)
		type = "multipart/form-data; boundary=---Boundary-1---";
	SCOPED(buffer) request = {0};
	buffer_printf(&request,
		      "%s %.*s HTTP/1.1\r\nConnection: close\r\nAccept: %s\r\nContent-Type: %s\r\n"
		      "Authorization: Bearer fuzz\r\nContent-Length: %zu\r\n\r\n",
		      methods[!!(choices & CHANGES)][choices & IS_GET], (int)path.size,
		      (const char *)path.data, type, type, body.size);
	buffer_append(&request, body.data, body.size);
	write_all(fd, request.data, request.size);
}

static void read_reply(struct daemon *daemon, int fd, struct buffer *reply)
{
	char chunk[16 * KIB];
	for (ssize_t size; (size = recv(fd, chunk, sizeof(chunk), MSG_DONTWAIT)) != 0;) {
		if (size > 0)
			buffer_append(reply, chunk, (size_t)size);
		else if (errno == EAGAIN)
			event_base_loop(daemon->loop.base, EVLOOP_NONBLOCK);
		else
			break;
	}
}

static void check_reply(struct buffer *reply)
{
	char *head = (char *)buffer_text(reply), *end = strstr(head, "\r\n\r\n");
	assert(end && strncmp(head, "HTTP/", 5) == 0);
	*end = '\0';
	long status = strtol(strchr(head, ' '), NULL, 10);
	struct bytes body = bytes_of(end + 4, reply->size - (size_t)(end + 4 - head));
	assert(status == 200 || status / 100 == 4 || status == 503);

	if (strstr(head, "application/json")) {
		json_t *object = json_loadb((const char *)body.data, body.size,
					    JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
		assert(object && !json_object_get(object, "error") == (status == 200));
		json_decref(object);
	} else if (strstr(head, PROTOBUF_MEDIA_TYPE)) {
		SCOPED(arena) arena = {0};
		const Symd__Reply *message = NULL;
		frame_unpack(&symd__reply__descriptor, body, &arena, &message, NULL);
		assert(message &&
		       (message->body_case != SYMD__REPLY__BODY_ERROR) == (status == 200));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *newline = size > 1 ? memchr(data + 1, '\n', size - 1) : NULL;
	if (!newline || size > MAX_INPUT_SIZE)
		return 0;
	struct daemon *daemon = world_daemon("--http=127.0.0.1:0");
	if (!daemon->http)
		start_serving(daemon);

	AUTO_CLOSE int fd = connect_to(daemon->http);
	SCOPED(buffer) reply = {0};
	send_request(fd, data[0], bytes_of(data + 1, (size_t)(newline - data - 1)),
		     bytes_of(newline + 1, (size_t)(data + size - newline - 1)));
	read_reply(daemon, fd, &reply);
	check_reply(&reply);
	return 0;
}
