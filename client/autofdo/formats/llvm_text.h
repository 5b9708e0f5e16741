/* LLVM's text format for sample profiles, which `clang -fprofile-sample-use` reads:
 *
 *     hot:133300:110          function:total:head
 *      1.2: 3480 mix:3480     offset[.discriminator]: count [target:count ...]
 *      2: step:111210         an inlined call, whose body is one space deeper
 *       1: 3480
 */
#pragma once

#include "autofdo/formats/profile.h"
#include "base/line_reader.h"

/* Adds the rest of the reader's lines to `profile`. */
int llvm_text_read(struct profile *profile, struct line_reader *reader, struct symd_error *err);

/* Sorts the profile, and appends it. */
int llvm_text_write(struct profile *profile, struct buffer *out, struct symd_error *err);

/* Such as "1.2". */
void append_location(struct buffer *out, struct location location);
/* " NAME:COUNT" for each of the line's targets. */
void append_targets(struct buffer *out, const struct profile *profile, const struct node *line);
