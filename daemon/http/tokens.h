/* The bearer tokens that HTTP clients may show. Several at once let one replace another. */
#pragma once

#include "daemon/common/config.h"

/* Zero has none, and admits everyone. */
struct tokens {
	string_array words;
	struct arena strings;
};

/* From the lines of `path`; with none, from $SYMD_TOKEN or the credential "symd-token". */
int tokens_load(struct tokens *tokens, const char *path, struct symd_error *err);
void tokens_clear(struct tokens *tokens);

/* `authorization` is the header's value, or NULL. */
bool tokens_admit(const struct tokens *tokens, const char *authorization);
