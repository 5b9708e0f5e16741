/* The names of Linux's signals and their codes, which all the machines that are unwound share. */
#pragma once

#include "crash/report.h"

#define SIGNAL_NAME_SIZE 16

/* Such as "SIGSEGV" or "SIG34". It lies in `storage`. */
const char *signal_name(uint32_t number, char storage[SIGNAL_NAME_SIZE]);
/* Such as "SEGV_MAPERR"; or NULL. */
const char *signal_code_name(const struct report_signal *signal);
/* Such as "address not mapped"; or NULL. */
const char *signal_cause(const struct report_signal *signal);
