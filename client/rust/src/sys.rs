//! symd.h, as far as the crate uses it. A test holds the structs and constants to the header.
//!
//! Callers get the public structs only by reference into a batch or a snapshot, and cannot make or
//! copy one. So what a struct points to lives at least as long as a reference to it.

use std::marker::PhantomData;
use std::os::raw::{c_char, c_int, c_uint, c_void};

/// A client, a module, a space or a result.
pub type Handle = *mut c_void;
pub type Failure = *mut ErrorText;

pub const NO_START: u32 = 1;
pub const NO_MAP: u32 = 2;
pub const NO_SIDE_FILES: u32 = 4;
pub const LOCAL_FALLBACK: u32 = 8;
pub const FILE_OFFSET: u32 = 1;
pub const RETURN_ADDRESS: u32 = 2;
pub const DATA: u32 = 4;
pub const NO_LINES: u32 = 1;
pub const DEMANGLE: u32 = 2;
pub const SHORT_NAMES: u32 = 8;
pub const MAX_REGISTERS: usize = 38;

#[repr(C)]
#[doc(alias = "symd_error")]
pub struct ErrorText {
    pub code: c_int,
    pub message: [c_char; 508],
}

#[repr(C)]
#[doc(alias = "symd_options")]
pub struct Options {
    pub size: usize,
    pub flags: u32,
    pub timeout_ms: u32,
    pub socket_path: *const c_char,
    pub cache_dir: *const c_char,
    pub daemon_path: *const c_char,
    pub debug_dirs: *const *const c_char,
    pub sysroot: *const c_char,
    pub progress: *const c_void,
    pub progress_context: Handle,
    pub server_url: *const c_char,
    pub server_token: *const c_char,
    pub binaries: *const *const c_char,
    pub side_file: *const c_void,
    pub side_file_context: Handle,
}

#[repr(C)]
#[doc(alias = "symd_address")]
pub struct Address {
    pub module: Handle,
    pub address: u64,
    pub flags: u32,
}

/// A function, and a place in its source.
#[repr(C)]
#[doc(alias = "symd_frame")]
pub struct Frame {
    pub(crate) function: *const c_char,
    pub(crate) file: *const c_char,
    pub(crate) line: u32,
    pub(crate) column: u32,
    pub(crate) discriminator: u32,
    pub(crate) start_line: u32,
}

/// What lies at an address.
#[repr(C)]
#[doc(alias = "symd_answer")]
pub struct Answer {
    pub(crate) frames: *const Frame,
    pub(crate) frame_count: u32,
    pub(crate) status: u32,
    pub(crate) symbol_name: *const c_char,
    pub(crate) symbol_start: u64,
    pub(crate) symbol_size: u64,
    pub(crate) reason: *const c_char,
}

/// How to recover one register of the caller.
#[repr(C)]
#[doc(alias = "symd_register_rule")]
pub struct RegisterRule {
    pub(crate) column: u16,
    pub(crate) recovery: u16,
    pub(crate) expression_size: u32,
    pub(crate) operand: i64,
}

/// How to recover the caller's registers.
#[repr(C)]
#[doc(alias = "symd_rule")]
pub struct Rule {
    pub(crate) cfa: RegisterRule,
    pub(crate) registers: *const RegisterRule,
    pub(crate) expressions: *const u8,
    pub(crate) register_count: u16,
    pub(crate) return_column: u16,
    pub(crate) flags: u16,
    pub(crate) source: u16,
    pub(crate) machine: u32,
}

/// The rule, or the lack of one, for a range of addresses.
#[repr(C)]
#[doc(alias = "symd_rule_answer")]
pub struct RuleAnswer {
    pub(crate) rule: *const Rule,
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) elf_addr: u64,
    pub(crate) reason: *const c_char,
    pub(crate) status: u32,
}

/// A stopped thread's. Bit n of `known` says that `values[n]`, by DWARF's number, is set.
#[derive(Clone, Debug)]
#[repr(C)]
#[doc(alias = "symd_registers")]
pub struct Registers {
    pub pc: u64,
    pub known: u64,
    pub values: [u64; MAX_REGISTERS],
}

#[repr(C)]
#[doc(alias = "symd_memory")]
pub struct Memory {
    pub stack_addr: u64,
    pub stack: *const u8,
    pub stack_size: usize,
    pub read: *const c_void,
    pub context: Handle,
}

#[repr(C)]
#[doc(alias = "symd_mapping")]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    pub module: Handle,
    pub path: *const c_char,
    pub problem: *const c_char,
    pub context: Handle,
    pub flags: u32,
}

#[repr(C)]
#[doc(alias = "symd_sample")]
pub struct Sample {
    pub space: Handle,
    pub registers: *const Registers,
    pub memory: Memory,
}

/// A physical frame.
#[repr(C)]
#[doc(alias = "symd_stack_frame")]
pub struct StackFrame {
    pub(crate) pc: u64,
    pub(crate) mapping: *const Mapping,
    pub(crate) found_by: u32,
    pub(crate) flags: u32,
}

/// A thread's frames. They point to the mappings of their space.
#[repr(C)]
#[doc(alias = "symd_stack")]
pub struct Stack<'space> {
    pub(crate) frames: *const StackFrame,
    pub(crate) answers: *const Answer,
    pub(crate) frame_count: u32,
    pub(crate) stop: u32,
    pub(crate) _space: PhantomData<&'space ()>,
}

#[repr(C)]
#[doc(alias = "symd_unwind_options")]
pub struct UnwindOptions {
    pub size: usize,
    pub frame_limit: u32,
    pub symbolize: u32,
    pub symbolize_flags: u32,
}

/// One of a snapshot's.
#[repr(C)]
#[doc(alias = "symd_thread")]
pub struct Thread {
    pub(crate) tid: u32,
    pub(crate) crashed: u32,
    pub(crate) name: *const c_char,
}

/// A file of code that the process had loaded.
#[repr(C)]
#[doc(alias = "symd_loaded_module")]
pub struct LoadedModule {
    pub(crate) path: *const c_char,
    pub(crate) build_id: *const u8,
    pub(crate) build_id_size: usize,
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) module: Handle,
    pub(crate) problem: *const c_char,
    pub(crate) is_program: u32,
}

#[repr(C)]
#[doc(alias = "symd_snapshot")]
pub struct Snapshot {
    pub space: Handle,
    pub threads: *const Thread,
    pub samples: *const Sample,
    pub thread_count: usize,
    pub pid: u32,
    pub command: *const c_char,
    pub signal: u32,
    pub signal_code: i32,
    pub has_fault_addr: u32,
    pub fault_addr: u64,
    pub truncated: u32,
    pub warnings: *const *const c_char,
    pub has_signal_code: u32,
    pub modules: *const LoadedModule,
    pub module_count: usize,
    pub system: *const c_char,
    pub system_version: *const c_char,
    pub cpu_count: u32,
}

extern "C" {
    pub fn symd_open(options: *const Options, ret: *mut Handle, err: Failure) -> c_int;
    pub fn symd_close(symd: Handle);
    pub fn symd_warning(symd: Handle) -> *const c_char;
    pub fn symd_result_new() -> Handle;
    pub fn symd_result_free(result: Handle);
    pub fn symd_status_name(status: c_uint) -> *const c_char;
    pub fn symd_found_by_name(found_by: c_uint) -> *const c_char;
    pub fn symd_stop_name(stop: c_uint) -> *const c_char;
    pub fn symd_register_name(machine: u32, column: c_uint) -> *const c_char;
    pub fn symd_registers_from_perf(
        machine: u32,
        mask: u64,
        values: *const u64,
        size: usize,
        ret: *mut Registers,
    ) -> c_int;
    pub fn symd_module_open(
        symd: Handle,
        path: *const c_char,
        parts: u32,
        ret: *mut Handle,
        err: Failure,
    ) -> c_int;
    pub fn symd_module_open_fd(
        symd: Handle,
        fd: c_int,
        path: *const c_char,
        parts: u32,
        ret: *mut Handle,
        err: Failure,
    ) -> c_int;
    pub fn symd_module_open_build_id(
        symd: Handle,
        build_id: *const u8,
        size: usize,
        ret: *mut Handle,
        err: Failure,
    ) -> c_int;
    pub fn symd_module_close(module: Handle);
    pub fn symd_module_build_id(module: Handle, ret_size: *mut usize) -> *const u8;
    pub fn symd_symbolize(
        symd: Handle,
        addresses: *const Address,
        count: usize,
        flags: u32,
        result: Handle,
        ret: *mut *const Answer,
        err: Failure,
    ) -> c_int;
    pub fn symd_unwind_rules(
        symd: Handle,
        addresses: *const Address,
        count: usize,
        result: Handle,
        ret: *mut *const RuleAnswer,
        err: Failure,
    ) -> c_int;
    pub fn symd_list_rules(
        module: Handle,
        result: Handle,
        ret: *mut *const RuleAnswer,
        ret_count: *mut usize,
        err: Failure,
    ) -> c_int;
    pub fn symd_space_new(symd: Handle, machine: u32, ret: *mut Handle, err: Failure) -> c_int;
    pub fn symd_space_of_process(symd: Handle, pid: u32, ret: *mut Handle, err: Failure) -> c_int;
    pub fn symd_space_free(space: Handle);
    pub fn symd_space_map(space: Handle, mapping: *const Mapping, err: Failure) -> c_int;
    pub fn symd_space_unmap(space: Handle, start: u64, end: u64, err: Failure) -> c_int;
    pub fn symd_space_symbolize(
        space: Handle,
        addresses: *const Address,
        count: usize,
        flags: u32,
        result: Handle,
        ret: *mut *const Answer,
        err: Failure,
    ) -> c_int;
    pub fn symd_unwind_stacks(
        symd: Handle,
        samples: *const Sample,
        count: usize,
        options: *const UnwindOptions,
        result: Handle,
        ret: *mut *const Stack<'_>,
        err: Failure,
    ) -> c_int;
    pub fn symd_snapshot_of_process(
        symd: Handle,
        pid: u32,
        ret: *mut Handle,
        err: Failure,
    ) -> c_int;
    pub fn symd_snapshot_of_core(
        symd: Handle,
        fd: c_int,
        options: *const c_void,
        ret: *mut Handle,
        err: Failure,
    ) -> c_int;
    pub fn symd_snapshot_free(snapshot: Handle);
}
