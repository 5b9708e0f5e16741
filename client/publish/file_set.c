#include "publish/file_set.h"

#include <fts.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "elf/notes.h"
#include "elf/sym_header.h"

/* Lists all packages. No file has this name. */
#define ANY_DWP "/dwp"

void file_set_clear(struct file_set *set)
{
	free(set->files.items);
	free(set->entries.items);
	free(set->candidates.items);
	int_map_clear(&set->seen);
	int_map_clear(&set->lists);
	arena_clear(&set->arena);
}

/* ---- Lists by name and id ---- */

static struct bytes key_of(const char *name)
{
	return bytes_of(name, strlen(name));
}

static bool list_under(struct file_set *set, struct bytes key, struct given_file *file)
{
	if (!key.size)
		return true;
	uint64_t *last = int_map_at(&set->lists, hash_bytes(key.data, key.size) | 1);
	if (!last ||
	    !array_push(&set->entries, (struct file_set_entry){.file = file, .previous = *last}))
		return false;
	*last = set->entries.count;
	return true;
}

/* The latest entry under `key`, or NULL. */
static const struct file_set_entry *first_under(const struct file_set *set, struct bytes key)
{
	uint64_t last = key.size ? int_map_get(&set->lists, hash_bytes(key.data, key.size) | 1) : 0;
	return last ? &set->entries.items[last - 1] : NULL;
}

#define FOR_EACH_UNDER(entry, set, key)                                                            \
	for (const struct file_set_entry *(entry) = first_under(set, key); (entry);                \
	     (entry) = (entry)->previous ? &(set)->entries.items[(entry)->previous - 1] : NULL)

/* ---- Telling what a file is ---- */

static void read_sections(const struct elf_file *elf, struct given_file *file)
{
	bool is_loaded = false, has_contents = false, is_split = false, is_package = false;
	bool has_strings = false;
	SCOPED(buffer) copy = {0};
	Elf64_Shdr names, section;
	uint64_t count = elf_read_section(elf, elf->names_index, &names) ? elf->section_count : 0;
	for (uint64_t i = 0; i < count && elf_read_section(elf, i, &section); i++) {
		uint64_t left = names.sh_size - MIN(names.sh_size, section.sh_name);
		struct cursor c = elf_read_range(elf, names.sh_offset + section.sh_name, left,
						 NAME_MAX, &copy);
		const char *name = cursor_string(&c);
		const char *dwarf = starts_with(name, ".debug_") || starts_with(name, ".zdebug_")
					    ? strchr(name, '_') + 1
					    : "";
		bool allocated = (section.sh_flags & SHF_ALLOC) && section.sh_type != SHT_NOTE &&
				 section.sh_size;
		bool stored = section.sh_type != SHT_NOBITS;

		is_loaded |= allocated;
		has_contents |= allocated && stored;
		is_split |= strcmp(dwarf, "info.dwo") == 0;
		is_package |= strcmp(dwarf, "cu_index") == 0;
		has_strings |= strcmp(dwarf, "str") == 0;
		file->has_dwarf |= stored && strcmp(dwarf, "info") == 0;
		file->has_symtab |= section.sh_type == SHT_SYMTAB;
	}

	if (is_package)
		file->kind = GIVEN_DWP;
	else if (is_split && !is_loaded)
		file->kind = GIVEN_DWO;
	else if ((file->has_dwarf || has_strings) && !is_loaded)
		file->kind = GIVEN_DWZ;
	else if (is_loaded && !has_contents)
		file->kind = GIVEN_DEBUG;
}

static bool read_headers(struct file_set *set, const struct elf_file *elf, struct given_file *file)
{
	read_sections(elf, file);
	SCOPED(buffer) copy = {0};
	struct bytes id = elf_build_id_in_sections(elf, &copy);
	if (!id.size)
		id = elf_build_id_in_segments(elf, &copy);
	file->build_id = bytes_of(arena_string(&set->arena, id.data, id.size), id.size);
	const char *link = elf_read_debug_link(elf, &copy).name;
	file->debug_link = arena_string(&set->arena, link, strlen(link));
	return file->build_id.data && file->debug_link && !copy.failed;
}

/* It is paired with a binary as a debug file is, and stands for the module without one. */
static bool read_sym_header(struct file_set *set, int fd, struct given_file *file)
{
	struct sym_header header;
	if (fd < 0 || sym_read_file_header(fd, &header, NULL) <= 0)
		return true;
	file->kind = GIVEN_DEBUG;
	file->build_id = bytes_of(arena_string(&set->arena, header.build_id, header.build_id_size),
				  header.build_id_size);
	return file->build_id.data;
}

/* ---- Adding ---- */

/* `fd` may be negative, and its file anything: opening it as a module will say what is wrong. */
static int add_file(struct file_set *set, const char *path, int fd, bool in_folder,
		    struct symd_error *err)
{
	struct elf_file elf;
	bool is_elf = fd >= 0 && elf_read_header(memory_of_file(&fd), 0, &elf) == 0;
	if (is_elf && in_folder && elf.header.e_type == ET_CORE)
		return 0;

	struct given_file *file = arena_alloc(&set->arena, sizeof(*file));
	if (!file)
		return fail_memory(err, "listing files");
	*file = (struct given_file){.path = arena_string(&set->arena, path, strlen(path)),
				    .debug_link = "",
				    .in_folder = in_folder};
	if (!file->path ||
	    !(is_elf ? read_headers(set, &elf, file) : read_sym_header(set, fd, file)))
		return fail_memory(err, "listing files");
	if (is_elf && in_folder && elf.header.e_type == ET_REL && !file->build_id.size &&
	    file->kind == GIVEN_BINARY)
		file->kind = GIVEN_OBJECT;

	/* Another name for a file may be the one that is sought, but is not another module. */
	struct file_identity identity;
	if (fd >= 0 && file_identify(fd, &identity) == 0) {
		uint64_t *times =
			int_map_at(&set->seen, hash_bytes(&identity, sizeof(identity)) | 1);
		file->is_done = times && (*times)++;
	}
	if (!array_push(&set->files, file) || !list_under(set, file->build_id, file) ||
	    !list_under(set, key_of(basename(file->path)), file) ||
	    (file->kind == GIVEN_DWP && !list_under(set, key_of(ANY_DWP), file)))
		return fail_memory(err, "listing files");
	return 0;
}

/* What cannot be read may be a debug file, so it is not passed over. */
static int add_entry(struct file_set *set, const FTSENT *entry, struct symd_error *err)
{
	if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS)
		return fail(err, entry->fts_errno, "cannot read %s: %s", entry->fts_path,
			    file_problem(-entry->fts_errno));
	if (entry->fts_info != FTS_F && entry->fts_info != FTS_SL)
		return 0;

	AUTO_CLOSE int fd = open_regular(entry->fts_path);
	bool leads_to_no_file =
		fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP || fd == -EISDIR || fd == -EINVAL;
	if (leads_to_no_file)
		return 0;
	if (fd < 0)
		return fail(err, -fd, "cannot open %s: %s", entry->fts_path, file_problem(fd));
	char magic[SELFMAG] = "";
	if (pread(fd, magic, SELFMAG, 0) < 0)
		return fail_errno(err, "cannot read %s", entry->fts_path);
	const char *suffix = strrchr(entry->fts_name, '.');
	bool is_module = memcmp(magic, ELFMAG, SELFMAG) == 0 ||
			 (suffix && strcmp(suffix, ".sym") == 0 &&
			  sym_read_file_header(fd, &(struct sym_header){0}, NULL) != 0);
	return is_module ? add_file(set, entry->fts_path, fd, true, err) : 0;
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

int file_set_add(struct file_set *set, const char *path, struct symd_error *err)
{
	AUTO_CLOSE int fd = open_regular(path);
	if (fd != -EISDIR)
		return add_file(set, path, fd, false, err);

	FTS *walk = fts_open((char *[]){(char *)path, NULL},
			     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_names);
	if (!walk)
		return fail_errno(err, "cannot read %s", path);
	size_t count = set->files.count;
	int r = 0;
	for (const FTSENT *entry; r == 0 && (entry = fts_read(walk));)
		r = add_entry(set, entry, err);
	if (r == 0 && errno)
		r = fail_errno(err, "cannot read %s", path);
	fts_close(walk);
	if (r == 0 && set->files.count == count)
		return fail(err, ENOENT, "%s holds no binary and no debug file", path);
	return r;
}

/* ---- Pairing ---- */

bool file_set_relatives(const struct file_set *set, struct given_file *file, given_array *out)
{
	bool fits = array_push(out, file);
	FOR_EACH_UNDER(entry, set, file->build_id)
	if (entry->file != file && entry->file->kind <= GIVEN_DEBUG)
		fits &= array_push(out, entry->file);
	FOR_EACH_UNDER(entry, set, key_of(file->debug_link))
	if (entry->file->kind == GIVEN_DEBUG && !entry->file->build_id.size && entry->file != file)
		fits &= array_push(out, entry->file);
	return fits;
}

/* A package that has another binary's name is that one's. */
static bool may_belong_to_subject(const struct file_set *set, const struct given_file *package)
{
	const char *name = basename(package->path), *suffix = strrchr(name, '.');
	bool has_other_owner = false;
	FOR_EACH_UNDER(entry, set, bytes_of(name, suffix ? (size_t)(suffix - name) : 0))
	{
		if (entry->file == set->subject ||
		    (entry->file->build_id.size &&
		     bytes_equal(entry->file->build_id, set->subject->build_id)))
			return true;
		has_other_owner = true;
	}
	return !has_other_owner;
}

/* Those whose path ends with all of the name come last: the indexer starts there, and tries only so
 * many. */
static void propose_namesakes(struct file_set *set, const char *name)
{
	size_t length = strlen(name);
	for (int whole = 0; whole <= 1; whole++) {
		FOR_EACH_UNDER(entry, set, key_of(basename(name)))
		{
			const char *path = entry->file->path;
			size_t skip = strlen(path) - MIN(strlen(path), length);
			if ((strcmp(path + skip, name) == 0) == whole &&
			    !array_push(&set->candidates, entry->file))
				return;
		}
	}
}

/* For lack of memory a candidate is left out, and the module then refused as incomplete. */
static void propose(struct file_set *set, const struct symd_side_file *wanted)
{
	set->candidates.count = 0;
	bool is_package = wanted->role == SYMD_SIDE_DWP;
	FOR_EACH_UNDER(entry, set,
		       is_package ? key_of(ANY_DWP) : bytes_of(wanted->id, wanted->id_size))
	if ((!is_package || may_belong_to_subject(set, entry->file)) &&
	    !array_push(&set->candidates, entry->file))
		return;
	propose_namesakes(set, wanted->name);
}

const char *file_set_side_file(void *context, const struct symd_side_file *wanted, size_t index)
{
	struct file_set *set = context;
	if (index == 0)
		propose(set, wanted);
	return index < set->candidates.count ? set->candidates.items[index]->path : NULL;
}
