/* A zlib section that a thread inflates while its start is already being read. libdeflate cannot
 * hand over as it goes; ISA-L can, at the same speed. */
#pragma once

#include "convert/elf/section.h"

struct section_stream;

/* Starts to fill the `packed->size` bytes at `to`. The section must have no relocations. NULL if
 * memory or threads have run out. */
struct section_stream *section_stream_start(const struct packed_section *packed, uint8_t *to);

/* Waits until more than `size` bytes are ready, and returns how many are; or 0 once the thread has
 * ended. Their checksum has not been tested yet. They may be overwritten. */
uint64_t section_stream_wait(struct section_stream *stream, uint64_t size);

/* Waits for the end, and frees the stream. Fails as section_unpack() does. Accepts NULL. */
int section_stream_finish(struct section_stream *stream, struct symd_error *err);
