/* How a job and its helper talk: packets on a SOCK_SEQPACKET pair, the helper's standard input.
 * Both ends come from one release, so this is no interface. The job trusts nothing it receives. */
#pragma once

#include "base/bytes.h"

#define PACKET_MAX_TEXT (16 * KIB)
#define PACKET_MAX_FDS 12
#define DOWNLOAD_NAME "download"

enum packet_type {
	/* Commands for symd-index, each answered by PACKET_DONE. One of the first two comes before
	 * the others. */
	PACKET_OPEN_FILE,     /* a descriptor and its name; gives the module's key as text */
	PACKET_OPEN_BUILD_ID, /* the module's key as text */
	PACKET_COST,          /* a part kind; gives convert_cost() */
	PACKET_CONVERT,       /* a part kind, the output, any previous part; gives 1 if it wrote */
	PACKET_DEMANGLE,      /* the output and the parent part; needs no open; gives 1 */
	PACKET_LACKS,         /* after PACKET_OPEN_FILE; gives files_list_lacks() as text */
	PACKET_INSPECT,       /* a descriptor; needs no open; gives a struct file_report as text */

	/* Commands for symd-fetch, likewise. */
	PACKET_DOWNLOAD, /* a file role, and a build id as text; leaves DOWNLOAD_NAME */
	PACKET_LIST,     /* a folder of the bucket as text; gives its names, each with a NUL */
	PACKET_GET,      /* a key as text, and the output */
	PACKET_PUT,      /* a key as text, and the input */
	PACKET_DELETE,   /* a key as text */
	/* How many objects; as text the start of their keys, a NUL, and a key that they follow.
	 * Gives for each a struct listed_object, its key and a NUL. */
	PACKET_BROWSE,

	/* From the helper, while it works on a command. */
	PACKET_DONE,     /* the result; or a negative errno, and the message as text */
	PACKET_WANT,     /* a candidate's number, and wanted_encode() as text */
	PACKET_LOG,      /* a line */
	PACKET_PROGRESS, /* a percentage */
	PACKET_READY,    /* it could take a question now */
	PACKET_ANSWERED, /* it has written the parts for the last question */

	/* The answer to PACKET_WANT: a descriptor and its name, or neither after the last. */
	PACKET_FILE,
	/* The answer to PACKET_READY: PART_BITs; ELF addresses as text; the whole symbols part, and
	 * then an output for each of the kinds. With no descriptors, there is no question. */
	PACKET_QUESTION,
};

struct listed_object {
	uint64_t size;
	uint64_t time_s;
	uint64_t version; /* a hash of its ETag and time */
};

struct packet {
	uint32_t type;
	int64_t value;
	struct bytes text; /* when received, a NUL follows it */
	int fds[PACKET_MAX_FDS];
	size_t fd_count;
};

/* A packet as it travels. The text of a received packet lies in one of these. */
struct packet_buffer {
	int64_t value;
	uint32_t type;
	char text[PACKET_MAX_TEXT + 1];
};

/* Cuts the text to PACKET_MAX_TEXT. Returns 0 or a negative errno. */
int channel_send(int channel, const struct packet *packet);

/* Returns 0 or a negative errno: EPIPE once the other end is closed. The descriptors become the
 * caller's; unless `takes_fds`, a packet that has any is an error. */
int channel_receive(int channel, bool takes_fds, struct packet_buffer *buffer, struct packet *ret);
