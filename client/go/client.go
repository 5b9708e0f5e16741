// Package symd symbolizes addresses and unwinds stacks through the symd daemon, with libsymd.
//
// Results are ordinary Go values, which outlive the client; what is unknown is empty or 0.
// Goroutines may share a client, and take turns. With one each, they run side by side.
package symd

// #cgo pkg-config: symd
// #include <symd.h>
import "C"

import (
	"math"
	"syscall"
	"time"
)

// Options are those of struct symd_options. The zero value gives the defaults.
type Options struct {
	SocketPath  string
	CacheDir    string
	DaemonPath  string
	DebugDirs   []string
	Binaries    []string // files to try first for whatever a process or a core had mapped
	Sysroot     string
	ServerURL   string
	ServerToken string
	// How long a call waits for an index before it answers with Pending. 0 has no limit.
	Timeout       time.Duration
	NoStart       bool // fail rather than start a daemon
	NoMap         bool // send every lookup to the daemon
	NoSideFiles   bool // look for no debug files
	LocalFallback bool // what the server lacks comes from the local daemon
}

func (o *Options) toC(memory *arena) C.struct_symd_options {
	timeoutMs := math.Ceil(float64(o.Timeout) / float64(time.Millisecond))
	return C.struct_symd_options{
		size: C.sizeof_struct_symd_options,
		flags: bit(o.NoStart, C.SYMD_NO_START) | bit(o.NoMap, C.SYMD_NO_MAP) |
			bit(o.NoSideFiles, C.SYMD_NO_SIDE_FILES) | bit(o.LocalFallback, C.SYMD_LOCAL_FALLBACK),
		timeout_ms:   C.uint32_t(math.Max(0, math.Min(timeoutMs, math.MaxUint32))),
		socket_path:  memory.optional(o.SocketPath),
		cache_dir:    memory.optional(o.CacheDir),
		daemon_path:  memory.optional(o.DaemonPath),
		debug_dirs:   memory.list(o.DebugDirs),
		binaries:     memory.list(o.Binaries),
		sysroot:      memory.optional(o.Sysroot),
		server_url:   memory.optional(o.ServerURL),
		server_token: memory.optional(o.ServerToken),
	}
}

func bit(isSet bool, flag C.uint32_t) C.uint32_t {
	if isSet {
		return flag
	}
	return 0
}

// A Client is a connection to the daemon.
type Client struct {
	// What the user has asked for that the daemon will not do. Show it to them.
	Warning string
	session *session
}

// NewClient connects to the daemon, and starts one if need be.
func NewClient(options Options) (*Client, error) {
	var memory arena
	defer memory.free()
	given := options.toC(&memory)
	if memory.err != nil {
		return nil, memory.err
	}

	var symd *C.struct_symd
	var e C.struct_symd_error
	if C.symd_open(&given, &symd, &e) < 0 {
		return nil, errorOf(&e)
	}
	s := &session{symd: symd, result: C.symd_result_new(), resources: map[*resource]bool{}}
	if s.result == nil {
		s.close()
		return nil, syscall.ENOMEM
	}
	return &Client{Warning: C.GoString(C.symd_warning(symd)), session: s}, nil
}

// Close also closes the client's modules and spaces. Later calls fail with ErrClosed.
func (c *Client) Close() error {
	c.session.close()
	return nil
}
