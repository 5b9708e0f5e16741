package symd

// #include <symd.h>
import "C"

import (
	"os"
	"runtime"
	"unsafe"
)

// A Module is an executable, a shared library or a debug file.
type Module struct {
	// The GNU build id, or a hash of the file if it has none.
	BuildID  []byte
	session  *session
	resource *resource
	module   *C.struct_symd_module
}

type opener func(ret **C.struct_symd_module, e *C.struct_symd_error) C.int

func (c *Client) newModule(memory *arena, open opener) (*Module, error) {
	defer memory.free()
	if memory.err != nil {
		return nil, memory.err
	}
	var module *C.struct_symd_module
	var buildID []byte
	r, err := c.session.create(func(e *C.struct_symd_error) C.int {
		status := open(&module, e)
		if status == 0 {
			var size C.size_t
			start := C.symd_module_build_id(module, &size)
			buildID = C.GoBytes(unsafe.Pointer(start), C.int(size))
		}
		return status
	}, func() { C.symd_module_close(module) })
	if err != nil {
		return nil, err
	}
	return &Module{buildID, c.session, r, module}, nil
}

// Open opens an ELF file or a Breakpad symbol file.
func (c *Client) Open(path string) (*Module, error) {
	var memory arena
	name := memory.text(path)
	return c.newModule(&memory, func(ret **C.struct_symd_module, e *C.struct_symd_error) C.int {
		return C.symd_module_open(c.session.symd, name, 0, ret, e)
	})
}

// OpenFile keeps a duplicate of the file's descriptor. Its name says where its side files are.
func (c *Client) OpenFile(file *os.File) (*Module, error) {
	defer runtime.KeepAlive(file)
	var memory arena
	name := memory.optional(file.Name())
	return c.newModule(&memory, func(ret **C.struct_symd_module, e *C.struct_symd_error) C.int {
		return C.symd_module_open_fd(c.session.symd, C.int(file.Fd()), name, 0, ret, e)
	})
}

// OpenBuildID needs no file. If the daemon cannot find the module, its answers are UnknownModule.
func (c *Client) OpenBuildID(buildID []byte) (*Module, error) {
	var memory arena
	id := unsafe.Pointer(copyToC(&memory, buildID))
	return c.newModule(&memory, func(ret **C.struct_symd_module, e *C.struct_symd_error) C.int {
		return C.symd_module_open_build_id(c.session.symd, id, C.size_t(len(buildID)), ret, e)
	})
}

// Close makes later calls fail with ErrClosed. Spaces that map the module go on working.
func (m *Module) Close() error {
	m.session.release(m.resource)
	return nil
}

// Symbolize gives an answer for each address, in order. A few thousand at a time are fastest.
func (m *Module) Symbolize(addresses []uint64, flags Flags) (answers []Answer, err error) {
	s, batch := m.session, batchOf(m.module, addresses, flags)
	err = s.do(func(e *C.struct_symd_error) C.int {
		var found *C.struct_symd_answer
		status := C.symd_symbolize(s.symd, first(batch), C.size_t(len(batch)), flags.ofAnswers(),
			s.result, &found, e)
		if status == 0 {
			answers = names{}.answers(unsafe.Slice(found, len(batch)))
		}
		return status
	}, m.resource)
	return answers, err
}

// Rules gives the unwind rule at each address. It heeds FileOffsets and ReturnAddresses.
func (m *Module) Rules(addresses []uint64, flags Flags) (answers []RuleAnswer, err error) {
	s, batch := m.session, batchOf(m.module, addresses, flags)
	err = s.do(func(e *C.struct_symd_error) C.int {
		var found *C.struct_symd_rule_answer
		status := C.symd_unwind_rules(s.symd, first(batch), C.size_t(len(batch)), s.result, &found, e)
		if status == 0 {
			answers = ruleAnswers(unsafe.Slice(found, len(batch)))
		}
		return status
	}, m.resource)
	return answers, err
}

// ListRules gives every range that has an unwind rule, in ascending order.
func (m *Module) ListRules() (answers []RuleAnswer, err error) {
	err = m.session.do(func(e *C.struct_symd_error) C.int {
		var found *C.struct_symd_rule_answer
		var count C.size_t
		status := C.symd_list_rules(m.module, m.session.result, &found, &count, e)
		if status == 0 {
			answers = ruleAnswers(unsafe.Slice(found, count))
		}
		return status
	}, m.resource)
	return answers, err
}
