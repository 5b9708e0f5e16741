#include "daemon/cache/disk/variants.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"

#define HASH_DIGITS 16

enum part_kind variant_kind(const char *name)
{
	enum part_kind kind = 0;
	for (; kind < PART_KIND_COUNT; kind++) {
		if (!starts_with(name, part_kind_name(kind)))
			continue;
		const char *rest = name + strlen(part_kind_name(kind));
		if (!*rest ||
		    (*rest == '-' && strlen(rest + 1) == HASH_DIGITS && !strchr(rest, '.')))
			break;
	}
	return kind;
}

/* NULL if it is too damaged to tell what it is of. */
static struct part *peek(DIR *folder, const char *name)
{
	AUTO_CLOSE int fd = openat(dirfd(folder), name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct part *part = NULL;
	if (fd >= 0)
		part_open(fd, &part, NULL);
	return part;
}

/* A symbol file with other addresses than the ELF files is still of their code, and gives way. */
static bool are_rivals(const struct code_fingerprint *a, const struct code_fingerprint *b)
{
	return !code_matches(a, b) && !code_is_breakpad(a) && !code_is_breakpad(b);
}

static bool is_preferred(const struct part *part, const struct part *best)
{
	if (best && code_gives_way(&part->origin.code, &best->origin.code))
		return false;
	return part_improves_on(part, best) ||
	       (best && code_gives_way(&best->origin.code, &part->origin.code));
}

struct variant variant_find(const char *path, enum part_kind kind,
			    const struct code_fingerprint *code)
{
	enum part_kind parent = part_kind_parent(kind);
	struct variant variant = {0};
	char suffix[HASH_DIGITS + 2] = "";
	OWNED(part) best = NULL;
	bool first_is_taken = false;

	DIR *folder = opendir(path);
	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		OWNED(part) part =
			variant_kind(entry->d_name) == parent ? peek(folder, entry->d_name) : NULL;
		if (!part)
			continue;
		const char *rest = entry->d_name + strlen(part_kind_name(parent));
		bool matches = code_matches(code, &part->origin.code);
		first_is_taken |= !*rest;
		variant.has_rivals |= are_rivals(code, &part->origin.code) ||
				      (best && are_rivals(&best->origin.code, &part->origin.code));
		if (matches && is_preferred(part, best)) {
			part_unref(best);
			best = MOVE(part);
			stpcpy(suffix, rest);
		}
	}
	if (folder)
		closedir(folder);

	variant.exists = best != NULL;
	if (best)
		variant.code = best->origin.code;
	else if (first_is_taken)
		snprintf(suffix, sizeof(suffix), "-%016" PRIx64, hash_bytes(code, sizeof(*code)));
	snprintf(variant.name, sizeof(variant.name), "%s%s", part_kind_name(kind), suffix);
	return variant;
}
