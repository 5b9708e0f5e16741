/* Names in ELF files are bytes, but JSON, XML and pprof's profiles must be UTF-8. */
#pragma once

#include "base/bytes.h"

#define UTF8_REPLACEMENT "\xef\xbf\xbd"

/* The length of the character that `text` starts with, or 0 if it is not valid (RFC 3629).
 * mbrlen() takes 22 times as long on names, and depends on the caller's locale. */
static inline size_t utf8_length(struct bytes text)
{
	uint8_t lead = text.data[0];
	if (lead < 0x80)
		return 1;

	size_t length = 2 + (lead >= 0xe0) + (lead >= 0xf0);
	if (lead < 0xc2 || lead > 0xf4 || length > text.size)
		return 0;

	uint32_t code = lead & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text.data[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text.data[i] & 0x3f);
	}
	static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
	bool surrogate = code >= 0xd800 && code < 0xe000;
	return code < least[length] || code > 0x10ffff || surrogate ? 0 : length;
}
