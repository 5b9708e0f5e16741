#include "model/model.h"

const char *status_name(enum symd_status status)
{
	static const char *const names[STATUS_COUNT] = {
		[SYMD_OK] = "ok",
		[SYMD_NO_SYMBOL] = "no-symbol",
		[SYMD_OUTSIDE_MODULE] = "outside-module",
		[SYMD_UNKNOWN_MODULE] = "unknown-module",
		[SYMD_NEEDS_FILE] = "needs-file",
		[SYMD_PENDING] = "pending",
		[SYMD_FAILED] = "failed",
	};
	return (unsigned)status < COUNT_OF(names) ? names[status] : "unknown";
}

const char *found_by_name(enum symd_found_by found_by)
{
	static const char *const names[] = {
		[SYMD_BY_REGISTERS] = "registers",
		[SYMD_BY_CFI] = "cfi",
		[SYMD_BY_SIGNAL_FRAME] = "signal-frame",
		[SYMD_BY_FRAME_POINTER] = "frame-pointer",
		[SYMD_BY_RETURN_ADDRESS] = "return-address",
		[SYMD_BY_TAIL_CALL] = "tail-call",
		[SYMD_BY_SCAN] = "scan",
	};
	return (unsigned)found_by < COUNT_OF(names) ? names[found_by] : "unknown";
}

const char *stop_name(enum symd_stop stop)
{
	static const char *const names[STOP_COUNT] = {
		[SYMD_GOES_ON] = "goes-on",
		[SYMD_END_OF_STACK] = "end-of-stack",
		[SYMD_STACK_TRUNCATED] = "stack-truncated",
		[SYMD_NO_RULE] = "no-rule",
		[SYMD_NO_MODULE] = "no-module",
		[SYMD_MISSING_REGISTER] = "missing-register",
		[SYMD_NO_PROGRESS] = "no-progress",
		[SYMD_FRAME_LIMIT] = "frame-limit",
	};
	return (unsigned)stop < COUNT_OF(names) ? names[stop] : "unknown";
}
