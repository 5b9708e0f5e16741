package symd

// #include <symd.h>
import "C"

import "unsafe"

// Flags say what a batch's addresses are, and what its answers hold.
type Flags uint32

const (
	NoLines    Flags = C.SYMD_NO_LINES    // only what the symbol tables give
	Demangle   Flags = C.SYMD_DEMANGLE    // source names rather than linkage names
	ShortNames Flags = C.SYMD_SHORT_NAMES // those without parameters and template arguments

	FileOffsets     Flags = C.SYMD_FILE_OFFSET << addressShift    // not ELF addresses
	ReturnAddresses Flags = C.SYMD_RETURN_ADDRESS << addressShift // answer for the calls before them
	Data            Flags = C.SYMD_DATA << addressShift           // of variables

	addressShift = 16
)

func (f Flags) ofAnswers() C.uint32_t   { return C.uint32_t(f % (1 << addressShift)) }
func (f Flags) ofAddresses() C.uint32_t { return C.uint32_t(f >> addressShift) }

func batchOf(module *C.struct_symd_module, addresses []uint64, flags Flags) []C.struct_symd_address {
	batch := make([]C.struct_symd_address, len(addresses))
	for i, address := range addresses {
		batch[i].module, batch[i].address = module, C.uint64_t(address)
		batch[i].flags = flags.ofAddresses()
	}
	return batch
}

// A Status says what became of an address.
type Status uint32

const (
	OK            Status = C.SYMD_OK
	NoSymbol      Status = C.SYMD_NO_SYMBOL
	OutsideModule Status = C.SYMD_OUTSIDE_MODULE
	UnknownModule Status = C.SYMD_UNKNOWN_MODULE
	NeedsFile     Status = C.SYMD_NEEDS_FILE
	Pending       Status = C.SYMD_PENDING
	Failed        Status = C.SYMD_FAILED
)

func (s Status) String() string { return C.GoString(C.symd_status_name(uint32(s))) }

// A Frame is a function and a place in its source. Its strings need not be UTF-8.
type Frame struct {
	Function, File                         string
	Line, Column, Discriminator, StartLine uint32
}

// An Answer is what lies at an address.
type Answer struct {
	Frames                  []Frame // from the innermost inlined function to the physical one
	Status                  Status
	SymbolName              string
	SymbolStart, SymbolSize uint64
	Reason                  string // why the answer is missing, or what it lacks
}

// names copies each string of one result once.
type names map[*C.char]string

func (n names) of(text *C.char) string {
	name, known := n[text]
	if !known {
		name = C.GoString(text)
		n[text] = name
	}
	return name
}

func (n names) answer(a *C.struct_symd_answer) Answer {
	frames := make([]Frame, a.frame_count)
	for i, f := range unsafe.Slice(a.frames, a.frame_count) {
		frames[i] = Frame{n.of(f.function), n.of(f.file), uint32(f.line), uint32(f.column),
			uint32(f.discriminator), uint32(f.start_line)}
	}
	return Answer{frames, Status(a.status), n.of(a.symbol_name), uint64(a.symbol_start),
		uint64(a.symbol_size), n.of(a.reason)}
}

func (n names) answers(found []C.struct_symd_answer) []Answer {
	answers := make([]Answer, len(found))
	for i := range found {
		answers[i] = n.answer(&found[i])
	}
	return answers
}
