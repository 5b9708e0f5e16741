package symd

// #include <symd.h>
import "C"

import (
	"os"
	"syscall"
	"unsafe"
)

// A Snapshot is every thread's stack, from a core file, a minidump or a process.
type Snapshot struct {
	PID          int
	Command      string
	Signal       syscall.Signal
	HasFaultAddr bool
	FaultAddr    uint64
	Truncated    bool
	Warnings     []string
	Threads      []Thread // the crashed one first, or else the main one
	Modules      []LoadedModule
}

// A Thread is one of a snapshot's.
type Thread struct {
	TID     int
	Name    string
	Crashed bool
	Stack   Stack
}

// A LoadedModule is a file of code that the process had loaded.
type LoadedModule struct {
	Path       string
	BuildID    []byte
	Start, End uint64
	Problem    string // why its file is not used
}

// ReadCore reads an uncompressed core file or minidump. If the program's file has moved, name it in
// the client's Binaries.
func (c *Client) ReadCore(path string, options UnwindOptions) (*Snapshot, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return c.report(options, func(ret **C.struct_symd_snapshot, e *C.struct_symd_error) C.int {
		return C.symd_snapshot_of_core(c.session.symd, C.int(file.Fd()), nil, ret, e)
	})
}

// ReadProcess stops another process for as long as it takes to copy its stacks.
func (c *Client) ReadProcess(pid int, options UnwindOptions) (*Snapshot, error) {
	if err := checkPID(pid); err != nil {
		return nil, err
	}
	return c.report(options, func(ret **C.struct_symd_snapshot, e *C.struct_symd_error) C.int {
		return C.symd_snapshot_of_process(c.session.symd, C.uint32_t(pid), ret, e)
	})
}

func (c *Client) report(options UnwindOptions,
	take func(**C.struct_symd_snapshot, *C.struct_symd_error) C.int) (snapshot *Snapshot, err error) {
	err = c.session.do(func(e *C.struct_symd_error) C.int {
		var taken *C.struct_symd_snapshot
		if status := take(&taken, e); status < 0 {
			return status
		}
		defer C.symd_snapshot_free(taken)
		var stacks []Stack
		status := c.session.unwind(unsafe.Slice(taken.samples, taken.thread_count), options, &stacks, e)
		if status == 0 {
			snapshot = snapshotOf(taken, stacks)
		}
		return status
	})
	return snapshot, err
}

func snapshotOf(taken *C.struct_symd_snapshot, stacks []Stack) *Snapshot {
	s := &Snapshot{PID: int(taken.pid), Command: C.GoString(taken.command),
		Signal: syscall.Signal(taken.signal), HasFaultAddr: taken.has_fault_addr != 0,
		FaultAddr: uint64(taken.fault_addr), Truncated: taken.truncated != 0}
	for at := taken.warnings; *at != nil; at = &unsafe.Slice(at, 2)[1] {
		s.Warnings = append(s.Warnings, C.GoString(*at))
	}
	for i, t := range unsafe.Slice(taken.threads, taken.thread_count) {
		s.Threads = append(s.Threads, Thread{int(t.tid), C.GoString(t.name), t.crashed != 0, stacks[i]})
	}
	for _, m := range unsafe.Slice(taken.modules, taken.module_count) {
		id := C.GoBytes(unsafe.Pointer(m.build_id), C.int(m.build_id_size))
		s.Modules = append(s.Modules,
			LoadedModule{C.GoString(m.path), id, uint64(m.start), uint64(m.end), C.GoString(m.problem)})
	}
	return s
}
