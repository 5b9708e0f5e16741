#include "convert/breakpad/records.h"

#include <ctype.h>
#include <inttypes.h>

#include "elf/sym_words.h"

#define CODE_ALIGNMENT 16
#define MAX_CLONE_SIZE 256

struct record_reader record_reader_start(const struct image *image, const struct image *layout)
{
	return (struct record_reader){
		.file = image->file,
		.rest = image->file,
		.header = image->file.data + image->sym->offset,
		.base = image_base(layout),
	};
}

/* ---- Fields ---- */

static bool take_decimal(struct bytes *text, uint32_t *ret)
{
	struct bytes word = sym_take_word(text);
	uint64_t value = 0;
	for (size_t i = 0; i < word.size && value <= UINT32_MAX; i++)
		value = isdigit(word.data[i]) ? value * 10 + word.data[i] - '0' : UINT64_MAX;
	*ret = (uint32_t)value;
	return word.size && value <= UINT32_MAX;
}

static bool take_address(const struct record_reader *reader, struct bytes *text, struct record *ret)
{
	uint64_t offset;
	if (!sym_take_hex(text, &offset) || offset > UINT64_MAX - reader->base)
		return false;
	ret->start = ret->end = reader->base + offset;
	return true;
}

bool record_take_range(const struct record_reader *reader, struct bytes *text, struct record *ret)
{
	uint64_t size;
	if (!take_address(reader, text, ret) || !sym_take_hex(text, &size) ||
	    size > UINT64_MAX - ret->start)
		return false;
	ret->end += size;
	return true;
}

/* ---- Records ---- */

/* RECORD_LINE for one with no keyword. */
static enum record_kind take_kind(struct bytes *line)
{
	if (line->size && (isdigit(*line->data) || islower(*line->data)))
		return RECORD_LINE;
	if (sym_skip_word(line, "STACK"))
		return !sym_skip_word(line, "CFI")   ? RECORD_OTHER
		       : sym_skip_word(line, "INIT") ? RECORD_CFI_INIT
						     : RECORD_CFI;
	if (sym_skip_word(line, "INLINE"))
		return RECORD_INLINE;
	if (sym_skip_word(line, "FUNC"))
		return RECORD_FUNC;
	if (sym_skip_word(line, "PUBLIC"))
		return RECORD_PUBLIC;
	if (sym_skip_word(line, "FILE"))
		return RECORD_FILE;
	if (sym_skip_word(line, "INLINE_ORIGIN"))
		return RECORD_ORIGIN;
	bool is_known = !line->size || sym_skip_word(line, "INFO");
	return is_known ? RECORD_OTHER : RECORD_LINE;
}

static bool take_fields(const struct record_reader *reader, struct record *record)
{
	struct bytes *text = &record->rest;
	uint64_t parameter_size;
	switch (record->kind) {
	case RECORD_FILE:
	case RECORD_ORIGIN:
		return take_decimal(text, &record->number);
	case RECORD_FUNC:
		sym_skip_word(text, "m");
		return record_take_range(reader, text, record) &&
		       sym_take_hex(text, &parameter_size);
	case RECORD_PUBLIC:
		sym_skip_word(text, "m");
		return take_address(reader, text, record) && sym_take_hex(text, &parameter_size);
	case RECORD_INLINE:
		return take_decimal(text, &record->depth) && take_decimal(text, &record->line) &&
		       take_decimal(text, &record->file) && take_decimal(text, &record->number);
	case RECORD_LINE:
		return record_take_range(reader, text, record) &&
		       take_decimal(text, &record->line) && take_decimal(text, &record->file) &&
		       !text->size;
	case RECORD_CFI_INIT:
		return record_take_range(reader, text, record);
	default:
		return take_address(reader, text, record);
	}
}

bool record_next(struct record_reader *reader, uint32_t kinds, struct record *ret)
{
	while (reader->rest.size) {
		reader->line_start = reader->rest.data;
		struct bytes line = sym_take_line(&reader->rest);
		/* The records of a second module are not this one's. */
		if (reader->line_start > reader->header && sym_skip_word(&line, "MODULE")) {
			record_reject(reader);
			reader->file.size = (size_t)(reader->line_start - reader->file.data);
			reader->rest.size = 0;
			break;
		}
		enum record_kind kind = take_kind(&line);
		if (!(kinds & RECORD_BIT(kind)))
			continue;
		*ret = (struct record){.kind = kind, .rest = line};
		if (!memchr(line.data, 0, line.size) && take_fields(reader, ret))
			return true;
		record_reject(reader);
		*ret = (struct record){.kind = kind};
		if (kind == RECORD_FUNC || kind == RECORD_CFI_INIT)
			return true;
	}
	return false;
}

size_t record_reader_split(const struct record_reader *whole, struct record_reader *shares,
			   size_t limit)
{
	size_t least_size = whole->file.size / limit + 1, count = 0;
	const uint8_t *end = whole->file.data + whole->file.size;
	for (const uint8_t *start = whole->file.data, *next; start < end; start = next) {
		struct record_reader ahead = *whole;
		size_t left = (size_t)(end - start), skipped = MIN(least_size, left);
		ahead.rest = bytes_of(start + skipped, left - skipped);
		sym_take_line(&ahead.rest);
		bool has_more = record_next(&ahead, RECORD_BIT(RECORD_FUNC), &(struct record){0});
		next = has_more ? ahead.line_start : end;

		shares[count] = *whole;
		shares[count].rest = bytes_of(start, (size_t)(next - start));
		shares[count++].damage_count = 0;
	}
	return count;
}

/* ---- Damage ---- */

void record_reject(struct record_reader *reader)
{
	if (reader->line_start > reader->header && reader->damage_count++ == 0)
		reader->first_damage = reader->line_start;
}

void record_add_damage(struct record_reader *whole, const struct record_reader *share)
{
	if (share->damage_count &&
	    (!whole->damage_count || share->first_damage < whole->first_damage))
		whole->first_damage = share->first_damage;
	whole->damage_count += share->damage_count;
}

void record_note_damage(const struct record_reader *reader, enum part_source source,
			struct part_writer *writer)
{
	if (!reader->damage_count)
		return;
	size_t line = 1;
	for (const uint8_t *at = reader->file.data; at < reader->first_damage; at++)
		line += *at == '\n' || (*at == '\r' && at[1] != '\n');
	part_writer_damage(writer, source,
			   "the symbol file has %" PRIu64 " damaged records, the first in line %zu",
			   reader->damage_count, line);
}

/* ---- Symbols ---- */

bool record_is_name(struct bytes text)
{
	static const char omitted[] = "<name omitted>";
	return text.size && text.size <= UINT32_MAX &&
	       !bytes_equal(text, bytes_of(omitted, strlen(omitted)));
}

bool is_libc_function(const struct symbol *symbol, const char *const *names)
{
	struct bytes own = bytes_of(symbol->name, symbol->name_length);
	while (own.size && (*own.data == '_' || *own.data == 'G' || *own.data == 'I'))
		own = bytes_of(own.data + 1, own.size - 1);
	for (; *names; names++)
		if (bytes_equal(own, bytes_of(*names, strlen(*names))))
			return true;
	return false;
}

/* Unlike a function's, that CFI starts at no aligned address. */
const struct span *find_thread_start(const struct symbol *symbol, const span_array *frames)
{
	static const char *const clones[] = {"clone", "clone3", NULL};
	const struct span *own =
		is_libc_function(symbol, clones) ? spans_find(frames, symbol->start) : NULL;
	if (!own || own + 1 == frames->items + frames->count)
		return NULL;
	const struct span *next = own + 1;
	if (!(symbol->flags & SYMBOL_IS_SIZELESS))
		return next->end - symbol->start <= symbol->size ? next : NULL;
	return next->end - symbol->start <= MAX_CLONE_SIZE && next->start % CODE_ALIGNMENT ? next
											   : NULL;
}

/* A PUBLIC has no size, and the file may lack the static functions after it. So it reaches no
 * further than the CFI that it lies in, or than where the next starts. */
static uint64_t public_end(const span_array *frames, uint64_t start, bool is_last)
{
	size_t before = count_keys_up_to(frames->items, frames->count, sizeof(struct span), start);
	if (before && frames->items[before - 1].end > start)
		return frames->items[before - 1].end;
	if (before < frames->count)
		return frames->items[before].start;
	return is_last ? add_saturating(start | (SYM_PAGE_SIZE - 1), 1) : UINT64_MAX;
}

static bool add_symbol(const struct record *record, struct symbol_list *list)
{
	struct symbol symbol = {
		.start = record->start,
		.size = record->end - record->start,
		.name = (const char *)record->rest.data,
		.name_length = (uint32_t)record->rest.size,
		.flags = SYMBOL_IS_CODE | SYMBOL_IS_TYPED | SYMBOL_IN_SYMTAB |
			 (record->kind == RECORD_PUBLIC ? SYMBOL_IS_SIZELESS : 0),
	};
	return !record_is_name(record->rest) || array_push(&list->symbols, symbol);
}

bool record_list(struct record_reader *reader, struct symbol_list *list, span_array *frames)
{
	const uint32_t kinds =
		RECORD_BIT(RECORD_FUNC) | RECORD_BIT(RECORD_PUBLIC) | RECORD_BIT(RECORD_CFI_INIT);
	size_t first = list->symbols.count;
	uint64_t last_start = 0;
	for (struct record record; record_next(reader, kinds, &record);) {
		struct span span = {.start = record.start,
				    .end = record.end,
				    .value = (uint64_t)(reader->line_start - reader->file.data)};
		bool is_frame = record.kind == RECORD_CFI_INIT;
		last_start = MAX(last_start, is_frame ? 0 : record.start);
		if (is_frame ? !array_push(frames, span) : !add_symbol(&record, list))
			return false;
	}
	if (!sort_by_key(frames->items, frames->count, sizeof(struct span)))
		return false;
	for (size_t i = first; i < list->symbols.count; i++) {
		struct symbol *symbol = &list->symbols.items[i];
		if (!(symbol->flags & SYMBOL_IS_SIZELESS))
			continue;
		const struct span *thread = find_thread_start(symbol, frames);
		uint64_t end =
			thread ? thread->end
			       : public_end(frames, symbol->start, symbol->start == last_start);
		symbol->size = end - symbol->start;
	}
	return true;
}
