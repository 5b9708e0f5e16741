/* The bearer tokens that HTTP clients may show. Several at once let one replace another. */
#pragma once

#include "daemon/common/config.h"

/* A line "TOKEN [tenant=NAME] [write]". */
struct bearer_token {
	const char *secret;
	const char *tenant; /* COMMON_TENANT if it names none */
	bool may_write;
};

/* Zero has none, and admits everyone to read. */
struct tokens {
	ARRAY(struct bearer_token) list;
	struct arena strings;
};

/* From the lines of `path`; with none, from $SYMD_TOKEN or the lines of the credential
 * "symd-token". It blocks. */
int tokens_load(struct tokens *tokens, const char *path, struct symd_error *err);
void tokens_clear(struct tokens *tokens);

/* Whether any of them has a tenant, or may write. */
bool tokens_have_tenants(const struct tokens *tokens);

/* NULL if the client is not admitted. `authorization` is the header's value, or NULL. */
const struct bearer_token *tokens_find(const struct tokens *tokens, const char *authorization);
