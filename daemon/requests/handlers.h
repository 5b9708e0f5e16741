/* The requests. Each has a file here, and a row in the table of handlers.c. */
#pragma once

#include "daemon/daemon.h"

extern const struct handler hello_handler;
extern const struct handler load_handler;
extern const struct handler symbolize_handler;
extern const struct handler find_handler;
extern const struct handler list_symbols_handler;
extern const struct handler list_rows_handler;
extern const struct handler list_stack_sizes_handler;
extern const struct handler list_segments_handler;
extern const struct handler unwind_rules_handler;
extern const struct handler unwind_steps_handler;
extern const struct handler unwind_stacks_handler;
extern const struct handler map_handler;
extern const struct handler status_handler;
extern const struct handler evict_handler;
extern const struct handler stop_handler;
extern const struct handler list_cache_handler;
extern const struct handler publish_handler;

/* NULL for a request that this release does not know. */
const struct handler *handler_for(Symd__Request__BodyCase body);

/* An empty message of that type in the call's arena, or NULL when memory ran out. */
void *message_new(struct call *call, const ProtobufCMessageDescriptor *type);
/* An array of pointers to `count` of them, likewise. */
void *messages_new(struct call *call, const ProtobufCMessageDescriptor *type, size_t count);
/* Makes an empty message of that type the reply's body, and returns it; likewise. */
void *reply_body_new(struct call *call, const ProtobufCMessageDescriptor *type);

/* The PART_BITs of a request's list of kinds. */
int part_kinds_from_wire(const Symd__PartKind *kinds, size_t count, uint32_t *ret,
			 struct symd_error *err);
