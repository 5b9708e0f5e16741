/* A live process, as /proc shows it. */
#pragma once

#include "libsymd/process/regions.h"

struct process {
	uint32_t pid; /* of the process, or of one of its threads */
	int memory_fd;
	struct regions regions;
};

/* Clear it when done, whatever fails in between. */
void process_init(struct process *process, uint32_t pid, struct arena *arena);
void process_clear(struct process *process);

/* Fills `regions`, and finds the architecture. */
int process_read(struct process *process, const struct arch **ret_arch, struct symd_error *err);

/* Appends the file /proc/PID/NAME. Returns 0 or a negative errno. */
int proc_read(uint32_t pid, const char *name, struct buffer *out);
/* Whether the thread is gone, or a zombie. */
bool proc_has_ended(uint32_t tid);
/* Whether the thread is neither ready to run nor in a tracer's stop. */
bool proc_is_blocked(uint32_t tid);
/* The process that a thread belongs to; `tid` itself if that cannot be told. */
uint32_t proc_owner(uint32_t tid);
/* Describes `r`, a failure to get at the process. */
int proc_failure(uint32_t pid, int r, struct symd_error *err);
