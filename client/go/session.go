package symd

// #include <stdlib.h>
// #include <symd.h>
import "C"

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"unsafe"
)

// ErrClosed comes of using a client, a module or a space that is closed.
var ErrClosed = errors.New("symd: use after Close")

// An Error is a failed call of libsymd. errors.Is sees its errno, and so fs.ErrNotExist.
type Error struct {
	Errno   syscall.Errno
	Message string
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.Errno }

func errorOf(e *C.struct_symd_error) error {
	return &Error{syscall.Errno(e.code), C.GoString(&e.message[0])}
}

// A session owns what libsymd has allocated for one client. Its lock guards all of that.
type session struct {
	sync.Mutex
	symd      *C.struct_symd // nil once closed
	result    *C.struct_symd_result
	resources map[*resource]bool
}

// A resource is a module or a space. It is freed once it is closed and no space needs it.
type resource struct {
	free   func()
	closed bool
	users  int
	needs  map[*resource]bool
}

// A call returns what a function of libsymd did. It copies the answer while the lock is held.
type call func(e *C.struct_symd_error) C.int

func (s *session) do(work call, uses ...*resource) error {
	s.Lock()
	defer s.Unlock()
	if s.symd == nil {
		return ErrClosed
	}
	for _, r := range uses {
		if r.closed {
			return ErrClosed
		}
	}
	var e C.struct_symd_error
	if work(&e) < 0 {
		return errorOf(&e)
	}
	return nil
}

func (s *session) create(open call, free func()) (*resource, error) {
	r := &resource{free: free, needs: map[*resource]bool{}}
	return r, s.do(func(e *C.struct_symd_error) C.int {
		status := open(e)
		if status == 0 {
			s.resources[r] = true
		}
		return status
	})
}

func (r *resource) need(other *resource) {
	if !r.needs[other] {
		r.needs[other] = true
		other.users++
	}
}

func (s *session) release(r *resource) {
	s.Lock()
	defer s.Unlock()
	r.closed = true
	s.collect(r)
}

func (s *session) collect(r *resource) {
	if !r.closed || r.users > 0 || !s.resources[r] {
		return
	}
	delete(s.resources, r)
	r.free()
	for needed := range r.needs {
		needed.users--
		s.collect(needed)
	}
}

func (s *session) close() {
	s.Lock()
	defer s.Unlock()
	for r := range s.resources {
		r.closed = true
		s.collect(r)
	}
	C.symd_result_free(s.result)
	C.symd_close(s.symd)
	s.symd, s.result = nil, nil
}

// An arena holds C's copies of arguments, since cgo forbids pointers to pointers into Go's memory.
type arena struct {
	blocks []unsafe.Pointer
	err    error // of a string that C cannot hold
}

func (a *arena) keep(block unsafe.Pointer) unsafe.Pointer {
	a.blocks = append(a.blocks, block)
	return block
}

func (a *arena) free() {
	for _, block := range a.blocks {
		C.free(block)
	}
}

func copyToC[T any](a *arena, items []T) *T {
	if len(items) == 0 {
		return nil
	}
	size := len(items) * int(unsafe.Sizeof(items[0]))
	return (*T)(a.keep(C.CBytes(unsafe.Slice((*byte)(unsafe.Pointer(&items[0])), size))))
}

func (a *arena) text(text string) *C.char {
	if strings.ContainsRune(text, 0) {
		a.err = &Error{syscall.EINVAL, fmt.Sprintf("%q contains a NUL", text)}
	}
	return (*C.char)(a.keep(unsafe.Pointer(C.CString(text))))
}

func (a *arena) optional(text string) *C.char {
	if text == "" {
		return nil
	}
	return a.text(text)
}

func (a *arena) list(texts []string) **C.char {
	pointers := make([]*C.char, len(texts)+1)
	for i, text := range texts {
		pointers[i] = a.text(text)
	}
	return copyToC(a, pointers)
}

func first[T any](items []T) *T {
	if len(items) == 0 {
		return nil
	}
	return &items[0]
}
