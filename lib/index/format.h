/* The container that every part shares. docs/format.md specifies it. */
#pragma once

#include "model/model.h"

#define PART_MAGIC "SYMDPART"
/* Rises when an older reader could not use a new part. */
#define PART_FORMAT 1
/* Rises when the converter would give better answers from the same inputs. */
#define CONVERTER_REVISION 2

#define PART_MAX_CHUNKS 64
#define PART_CHUNK_ALIGNMENT 64

enum part_kind {
	PART_SYMBOLS,
	PART_LINES,
	PART_UNWIND,
	PART_DEMANGLED_SYMBOLS,
	PART_DEMANGLED_LINES,
	PART_SHORT_SYMBOLS,
	PART_SHORT_LINES,
	PART_CALLS,
	PART_CALL_SITES,
	PART_KIND_COUNT,
};

/* Sets of kinds are bit masks. */
#define PART_BIT(kind) (1U << (kind))
#define SHORT_PARTS (PART_BIT(PART_SHORT_SYMBOLS) | PART_BIT(PART_SHORT_LINES))
/* These come whole from a debug file, and take long. */
#define DWARF_PARTS (PART_BIT(PART_LINES) | PART_BIT(PART_CALL_SITES))
/* All that needs a debug file is published. Short names can be made from it whenever asked for. */
#define PUBLISHED_PARTS ((PART_BIT(PART_SHORT_SYMBOLS) - 1) | PART_BIT(PART_CALL_SITES))

/* What went into a part. */
enum part_input {
	INPUT_BINARY = 1 << 0, /* the file that is loaded, with its contents and true offsets */
	INPUT_SYMTAB = 1 << 1,
	INPUT_DYNSYM = 1 << 2,
	INPUT_DWARF = 1 << 3,
	INPUT_EH_FRAME = 1 << 4,
	INPUT_DEBUG_FRAME = 1 << 5,
	INPUT_DWZ = 1 << 6,
	INPUT_SPLIT_DWARF = 1 << 7,
	INPUT_MINIDEBUGINFO = 1 << 8,
	INPUT_GOPCLNTAB = 1 << 9,
	INPUT_SYMTAB_GLOBALS = 1 << 10, /* a .symtab that was stripped of its static functions */
	/* Breakpad's symbol file, in each kind of part. */
	INPUT_BREAKPAD_SYMBOLS = 1 << 11,
	INPUT_BREAKPAD_LINES = 1 << 12,
	INPUT_BREAKPAD_CFI = 1 << 13,
};

#define BREAKPAD_INPUTS (INPUT_BREAKPAD_SYMBOLS | INPUT_BREAKPAD_LINES | INPUT_BREAKPAD_CFI)

struct part_header {
	char magic[8];
	uint32_t format;
	uint32_t kind;
	uint32_t revision;
	uint32_t inputs;
	uint32_t wanted_count; /* files that would add to the part; 0 when it is complete */
	uint32_t chunk_count;
	uint64_t chunk_table_offset;
	uint64_t size;
	uint64_t parent_checksum; /* of the part that a companion belongs to */
	uint64_t checksum;        /* of all after the header, then of the header up to here */
};

struct part_chunk {
	char id[8]; /* padded with NULs */
	uint64_t offset;
	uint64_t size;
};

_Static_assert(sizeof(struct part_header) == 64 && sizeof(struct part_chunk) == 24, "on disk");

#define CHUNK_BUILD_ID "buildid"
#define CHUNK_SEGMENTS "segments"
#define CHUNK_STRINGS "strings"
#define CHUNK_NOTES "notes"   /* lines of text: what could not be read */
#define CHUNK_WANTED "wanted" /* see wanted.h */
