/* The table of requests, and how they travel over HTTP. docs/http.md specifies that. */
#pragma once

#include "proto/frame.h"

#define PROTOBUF_MEDIA_TYPE "application/x-protobuf"

/* A row for each request: its field in the Request message, in both cases, and its HTTP route. The
 * daemon's handler is FIELD_handler. A request that carries a descriptor, or changes what anyone
 * else is told, has no route. */
#define FOR_EACH_REQUEST(ROW)                                                                      \
	ROW(hello, HELLO, "hello")                                                                 \
	ROW(load, LOAD, "load")                                                                    \
	ROW(symbolize, SYMBOLIZE, "symbolize")                                                     \
	ROW(find, FIND, "find")                                                                    \
	ROW(unwind_rules, UNWIND_RULES, "unwind-rules")                                            \
	ROW(unwind_steps, UNWIND_STEPS, "unwind-steps")                                            \
	ROW(unwind_stacks, UNWIND_STACKS, "unwind-stacks")                                         \
	ROW(find_calls, FIND_CALLS, "find-calls")                                                  \
	ROW(find_call_sites, FIND_CALL_SITES, "find-call-sites")                                   \
	ROW(list_symbols, LIST_SYMBOLS, "list-symbols")                                            \
	ROW(list_rows, LIST_ROWS, "list-rows")                                                     \
	ROW(list_stack_sizes, LIST_STACK_SIZES, "list-stack-sizes")                                \
	ROW(list_segments, LIST_SEGMENTS, "list-segments")                                         \
	ROW(list_rules, LIST_RULES, "list-rules")                                                  \
	ROW(resolve, RESOLVE, "resolve")                                                           \
	ROW(status, STATUS, "status")                                                              \
	ROW(map, MAP, NULL)                                                                        \
	ROW(evict, EVICT, NULL)                                                                    \
	ROW(list_cache, LIST_CACHE, NULL)                                                          \
	ROW(publish, PUBLISH, NULL)                                                                \
	ROW(withdraw, WITHDRAW, NULL)                                                              \
	ROW(stop, STOP, NULL)

/* The NAME of POST /v1/NAME and /v1/modules/BUILD_ID/NAME; NULL if only the socket serves it. */
const char *route_name(Symd__Request__BodyCase body);
/* The inverse; SYMD__REQUEST__BODY__NOT_SET if there is none. */
Symd__Request__BodyCase route_body(const char *name);

/* The build id of a request that names exactly one module; otherwise empty. */
struct bytes route_module(const Symd__Request *request);
