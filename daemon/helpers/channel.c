#include "daemon/helpers/channel.h"

#include <sys/socket.h>

#include "proto/frame.h"

#define HEADER_SIZE offsetof(struct packet_buffer, text)

int channel_send(int channel, const struct packet *packet)
{
	struct packet_buffer buffer;
	buffer.value = packet->value;
	buffer.type = packet->type;
	size_t size = MIN(packet->text.size, PACKET_MAX_TEXT);
	if (size)
		memcpy(buffer.text, packet->text.data, size);

	ssize_t sent = frame_send(channel, bytes_of(&buffer, HEADER_SIZE + size), packet->fds,
				  packet->fd_count);
	return sent < 0 ? (int)sent : 0;
}

int channel_receive(int channel, bool takes_fds, struct packet_buffer *buffer, struct packet *ret)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(ret->fds))];
	} control = {.space = {0}};
	struct msghdr message = {
		.msg_iov = &(struct iovec){buffer, HEADER_SIZE + PACKET_MAX_TEXT},
		.msg_iovlen = 1,
		.msg_control = takes_fds ? &control : NULL,
		.msg_controllen = takes_fds ? sizeof(control) : 0,
	};
	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(channel, &message, MSG_CMSG_CLOEXEC));
	if (size <= 0)
		return size == 0 || errno == ECONNRESET ? -EPIPE : -errno;
	if ((size_t)size < HEADER_SIZE || (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
		return -EBADMSG;

	*ret = (struct packet){
		.type = buffer->type,
		.value = buffer->value,
		.text = bytes_of(buffer->text, (size_t)size - HEADER_SIZE),
	};
	buffer->text[ret->text.size] = '\0';
	if (message.msg_controllen) {
		ret->fd_count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(ret->fds, CMSG_DATA(&control.header), ret->fd_count * sizeof(int));
	}
	return 0;
}
