/* The lines and words of a Breakpad symbol file. Each function steps `text` past what it gives.
 * They are inline so that a keyword is compared as a constant. */
#pragma once

#include "base/line_reader.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\ufeff"

static inline bool sym_is_blank(uint8_t c)
{
	return c == ' ' || c == '\t';
}

static inline void sym_skip_bytes(struct bytes *text, size_t count)
{
	*text = bytes_of(text->data + count, text->size - count);
}

static inline void sym_skip_blanks(struct bytes *text)
{
	while (text->size && sym_is_blank(*text->data))
		sym_skip_bytes(text, 1);
}

/* Without its ending and its outer blanks. CRLF gives an empty line, which says nothing. */
static inline struct bytes sym_take_line(struct bytes *text)
{
	struct bytes line = bytes_of(text->data, line_length(*text));
	sym_skip_bytes(text, MIN(line.size + 1, text->size));
	if (line.size >= strlen(BYTE_ORDER_MARK) &&
	    memcmp(line.data, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		sym_skip_bytes(&line, strlen(BYTE_ORDER_MARK));
	sym_skip_blanks(&line);
	while (line.size && sym_is_blank(line.data[line.size - 1]))
		line.size--;
	return line;
}

static inline struct bytes sym_take_word(struct bytes *text)
{
	struct bytes word = bytes_of(text->data, 0);
	while (word.size < text->size && !sym_is_blank(word.data[word.size]))
		word.size++;
	sym_skip_bytes(text, word.size);
	sym_skip_blanks(text);
	return word;
}

static inline bool sym_take_hex(struct bytes *text, uint64_t *ret)
{
	struct bytes word = sym_take_word(text);
	return text_parse_address((const char *)word.data, word.size, ret);
}

/* Leaves `text` as it is unless that is its next word. */
static inline bool sym_skip_word(struct bytes *text, const char *word)
{
	size_t length = strlen(word);
	if (text->size < length || memcmp(text->data, word, length) != 0 ||
	    (text->size > length && !sym_is_blank(text->data[length])))
		return false;
	sym_skip_bytes(text, length);
	sym_skip_blanks(text);
	return true;
}
