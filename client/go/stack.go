package symd

// #include <symd.h>
import "C"

import (
	"debug/elf"
	"fmt"
	"syscall"
	"unsafe"
)

// Registers are a stopped thread's. Bit n of Known says that Values[n], by DWARF's number, is set.
type Registers struct {
	PC, Known uint64
	Values    [C.SYMD_MAX_REGISTERS]uint64
}

// RegistersFromPerf reads PERF_SAMPLE_REGS_USER: a value for each bit of the event's mask.
func RegistersFromPerf(machine elf.Machine, sampleRegsUser uint64, values []uint64) (Registers, error) {
	var found C.struct_symd_registers
	status := C.symd_registers_from_perf(C.uint32_t(machine), C.uint64_t(sampleRegsUser),
		unsafe.Pointer(first(values)), C.size_t(8*len(values)), &found)
	if status < 0 {
		return Registers{}, fmt.Errorf("cannot read perf's registers: %w", syscall.Errno(-status))
	}
	registers := Registers{PC: uint64(found.pc), Known: uint64(found.known)}
	for i, value := range found.values {
		registers.Values[i] = uint64(value)
	}
	return registers, nil
}

// A Sample is a thread's registers, and a copy of its stack from StackAddr up.
type Sample struct {
	Registers Registers
	StackAddr uint64
	Stack     []byte
}

func (s *Sample) toC(space *C.struct_symd_space, memory *arena) C.struct_symd_sample {
	registers := C.struct_symd_registers{pc: C.uint64_t(s.Registers.PC), known: C.uint64_t(s.Registers.Known)}
	for i, value := range s.Registers.Values {
		registers.values[i] = C.uint64_t(value)
	}
	return C.struct_symd_sample{
		space:     space,
		registers: copyToC(memory, []C.struct_symd_registers{registers}),
		memory: C.struct_symd_memory{
			stack_addr: C.uint64_t(s.StackAddr),
			stack:      unsafe.Pointer(copyToC(memory, s.Stack)),
			stack_size: C.size_t(len(s.Stack)),
		},
	}
}

// FoundBy says how a frame was found.
type FoundBy uint32

const (
	ByRegisters     FoundBy = C.SYMD_BY_REGISTERS
	ByCFI           FoundBy = C.SYMD_BY_CFI
	BySignalFrame   FoundBy = C.SYMD_BY_SIGNAL_FRAME
	ByFramePointer  FoundBy = C.SYMD_BY_FRAME_POINTER
	ByReturnAddress FoundBy = C.SYMD_BY_RETURN_ADDRESS
)

func (f FoundBy) String() string { return C.GoString(C.symd_found_by_name(uint32(f))) }

// Stop says why a stack ends. Only EndOfStack means that it is complete.
type Stop uint32

const (
	EndOfStack      Stop = C.SYMD_END_OF_STACK
	StackTruncated  Stop = C.SYMD_STACK_TRUNCATED
	NoRule          Stop = C.SYMD_NO_RULE
	NoModule        Stop = C.SYMD_NO_MODULE
	MissingRegister Stop = C.SYMD_MISSING_REGISTER
	NoProgress      Stop = C.SYMD_NO_PROGRESS
	FrameLimit      Stop = C.SYMD_FRAME_LIMIT
)

func (s Stop) String() string { return C.GoString(C.symd_stop_name(uint32(s))) }

// A StackFrame is a physical frame.
type StackFrame struct {
	PC              uint64
	FoundBy         FoundBy
	IsReturnAddress bool
	Path            string // of its mapping
	Answer          Answer
}

// A Stack has its innermost frame first.
type Stack struct {
	Frames []StackFrame
	Stop   Stop
}

// UnwindOptions may be zero.
type UnwindOptions struct {
	FrameLimit uint32 // 1,024 by default
	Flags      Flags  // NoLines, Demangle and ShortNames
}

func (n names) stack(stack C.struct_symd_stack) Stack {
	frames := make([]StackFrame, stack.frame_count)
	answers := unsafe.Slice(stack.answers, stack.frame_count)
	for i, f := range unsafe.Slice(stack.frames, stack.frame_count) {
		frames[i] = StackFrame{PC: uint64(f.pc), FoundBy: FoundBy(f.found_by),
			IsReturnAddress: f.flags&C.SYMD_RETURN_ADDRESS != 0, Answer: n.answer(&answers[i])}
		if f.mapping != nil {
			frames[i].Path = n.of(f.mapping.path)
		}
	}
	return Stack{frames, Stop(stack.stop)}
}

// unwind needs the lock.
func (s *session) unwind(samples []C.struct_symd_sample, options UnwindOptions, ret *[]Stack,
	e *C.struct_symd_error) C.int {
	given := C.struct_symd_unwind_options{size: C.sizeof_struct_symd_unwind_options, symbolize: 1,
		frame_limit: C.uint32_t(options.FrameLimit), symbolize_flags: options.Flags.ofAnswers()}
	var found *C.struct_symd_stack
	status := C.symd_unwind_stacks(s.symd, first(samples), C.size_t(len(samples)), &given, s.result, &found, e)
	if status == 0 {
		seen := names{}
		for _, stack := range unsafe.Slice(found, len(samples)) {
			*ret = append(*ret, seen.stack(stack))
		}
	}
	return status
}
