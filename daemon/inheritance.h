/* A daemon that is started on demand serves more than the client that started it. */
#pragma once

#include <stdbool.h>

/* Undoes as much as it may of the limits and scheduling that this process has inherited. libsymd
 * has seen to signals, descriptors, the directory and the environment. Call it before there is a
 * second thread. */
void inheritance_shed(void);

/* Whether a limit remains that makes jobs fail: on a file's size, on memory or on CPU time. */
bool inheritance_is_crippling(void);
