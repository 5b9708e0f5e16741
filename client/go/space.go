package symd

// #include <symd.h>
import "C"

import (
	"debug/elf"
	"fmt"
	"math"
	"syscall"
	"unsafe"
)

// A Space is what a process has mapped where. It takes runtime addresses.
type Space struct {
	session  *session
	resource *resource
	space    *C.struct_symd_space
}

// A Mapping is code at the runtime addresses [Start, End).
type Mapping struct {
	Start, End, FileOffset uint64
	Module                 *Module // nil for code of no module
	Path                   string
}

func (c *Client) newSpace(open func(**C.struct_symd_space, *C.struct_symd_error) C.int) (*Space, error) {
	var space *C.struct_symd_space
	r, err := c.session.create(func(e *C.struct_symd_error) C.int { return open(&space, e) },
		func() { C.symd_space_free(space) })
	if err != nil {
		return nil, err
	}
	return &Space{c.session, r, space}, nil
}

// NewSpace makes an empty space. A machine of 0 is this program's own.
func (c *Client) NewSpace(machine elf.Machine) (*Space, error) {
	return c.newSpace(func(ret **C.struct_symd_space, e *C.struct_symd_error) C.int {
		return C.symd_space_new(c.session.symd, C.uint32_t(machine), ret, e)
	})
}

// OpenProcess gives what a running process has mapped now. It is not stopped.
func (c *Client) OpenProcess(pid int) (*Space, error) {
	if err := checkPID(pid); err != nil {
		return nil, err
	}
	return c.newSpace(func(ret **C.struct_symd_space, e *C.struct_symd_error) C.int {
		return C.symd_space_of_process(c.session.symd, C.uint32_t(pid), ret, e)
	})
}

func checkPID(pid int) error {
	if pid < 0 || pid > math.MaxInt32 {
		return &Error{syscall.ESRCH, fmt.Sprintf("there is no process %d", pid)}
	}
	return nil
}

// Close makes later calls fail with ErrClosed.
func (s *Space) Close() error {
	s.session.release(s.resource)
	return nil
}

// Map replaces what the mapping overlaps, as mmap does. The space keeps its module open.
func (s *Space) Map(m Mapping) error {
	var memory arena
	defer memory.free()
	mapping := C.struct_symd_mapping{start: C.uint64_t(m.Start), end: C.uint64_t(m.End),
		file_offset: C.uint64_t(m.FileOffset), path: memory.optional(m.Path)}
	if memory.err != nil {
		return memory.err
	}
	uses := []*resource{s.resource}
	if m.Module != nil {
		if m.Module.session != s.session {
			return &Error{syscall.EINVAL, "the mapping's module is another client's"}
		}
		mapping.module, uses = m.Module.module, append(uses, m.Module.resource)
	}
	return s.session.do(func(e *C.struct_symd_error) C.int {
		if m.Module != nil {
			s.resource.need(m.Module.resource)
		}
		return C.symd_space_map(s.space, &mapping, e)
	}, uses...)
}

// Unmap does as munmap does.
func (s *Space) Unmap(start, end uint64) error {
	return s.session.do(func(e *C.struct_symd_error) C.int {
		return C.symd_space_unmap(s.space, C.uint64_t(start), C.uint64_t(end), e)
	}, s.resource)
}

// Symbolize gives an answer for each address. One in no module's code is UnknownModule.
func (s *Space) Symbolize(addresses []uint64, flags Flags) (answers []Answer, err error) {
	batch := batchOf(nil, addresses, flags)
	err = s.session.do(func(e *C.struct_symd_error) C.int {
		var found *C.struct_symd_answer
		status := C.symd_space_symbolize(s.space, first(batch), C.size_t(len(batch)),
			flags.ofAnswers(), s.session.result, &found, e)
		if status == 0 {
			answers = names{}.answers(unsafe.Slice(found, len(batch)))
		}
		return status
	}, s.resource)
	return answers, err
}

// Unwind gives a symbolized stack for each sample.
func (s *Space) Unwind(samples []Sample, options UnwindOptions) (stacks []Stack, err error) {
	var memory arena
	defer memory.free()
	batch := make([]C.struct_symd_sample, len(samples))
	for i := range samples {
		batch[i] = samples[i].toC(s.space, &memory)
	}
	err = s.session.do(func(e *C.struct_symd_error) C.int {
		return s.session.unwind(batch, options, &stacks, e)
	}, s.resource)
	return stacks, err
}
