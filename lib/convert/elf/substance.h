/* How much a section says, by which copies of one file are ranked. Damage often reads as nothing at
 * all, and so is never noticed; but it leaves fewer bytes that say something. */
#pragma once

#include "convert/elf/image.h"
#include "index/origin.h"

/* The bytes other than 0x00 and 0xff, with which holes and erased blocks are filled. */
uint64_t bytes_substance(struct bytes bytes);
/* Of a section of strings: the printable ASCII characters, of which random bytes have few. */
uint64_t text_substance(struct bytes bytes);

/* A symbol whose name lies outside the strings counts as damage. */
struct source_grade symbols_grade(const struct image *image, const struct image_symbols *table);
