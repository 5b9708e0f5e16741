//! Samples, and the stacks that come of them. `sys` says why the pointers are valid.

use std::ffi::CStr;
use std::{mem, ptr};

use crate::batch::{items, text};
use crate::sys::{self, Answer, Registers, Stack, StackFrame};
use crate::{Batch, Client, Error, Flags, Result};

open_enum! {
    /// How a frame was found.
    FoundBy(u32) named by symd_found_by_name {
        BY_REGISTERS = 0,
        BY_CFI = 1,
        BY_SIGNAL_FRAME = 2,
        BY_FRAME_POINTER = 3,
        BY_RETURN_ADDRESS = 4,
    }
}

open_enum! {
    /// Why a stack ends. Only `END_OF_STACK` means that it is complete.
    Stop(u32) named by symd_stop_name {
        END_OF_STACK = 1,
        STACK_TRUNCATED = 2,
        NO_RULE = 3,
        NO_MODULE = 4,
        MISSING_REGISTER = 5,
        NO_PROGRESS = 6,
        FRAME_LIMIT = 7,
    }
}

impl Default for Registers {
    fn default() -> Self {
        Self {
            pc: 0,
            known: 0,
            values: [0; sys::MAX_REGISTERS],
        }
    }
}

impl Registers {
    /// From `PERF_SAMPLE_REGS_USER`: a value for each bit of the event's mask.
    pub fn from_perf(machine: u32, mask: u64, values: &[u64]) -> Result<Self> {
        let (mut found, size) = (Self::default(), mem::size_of_val(values));
        match unsafe {
            sys::symd_registers_from_perf(machine, mask, values.as_ptr(), size, &mut found)
        } {
            0.. => Ok(found),
            code => Err(Error::of_errno(-code, "cannot read perf's registers")),
        }
    }
}

/// A thread's registers, and a copy of its stack from `stack_addr` up.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    pub registers: &'a Registers,
    pub stack_addr: u64,
    pub stack: &'a [u8],
}

impl Sample<'_> {
    pub(crate) fn in_space(&self, space: sys::Handle) -> sys::Sample {
        let memory = sys::Memory {
            stack_addr: self.stack_addr,
            stack: self.stack.as_ptr(),
            stack_size: self.stack.len(),
            read: ptr::null(),
            context: ptr::null_mut(),
        };
        sys::Sample {
            space,
            registers: self.registers,
            memory,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct UnwindOptions {
    /// 0 stands for 1,024.
    pub frame_limit: u32,
    /// `NO_LINES`, `DEMANGLE` and `SHORT_NAMES`.
    pub flags: Flags,
}

impl Client {
    /// The samples must be valid, and their spaces must not change during `'space`.
    pub(crate) unsafe fn unwind<'space>(
        &self,
        samples: &[sys::Sample],
        options: UnwindOptions,
    ) -> Result<Batch<Stack<'space>>> {
        let given = sys::UnwindOptions {
            size: mem::size_of::<sys::UnwindOptions>(),
            frame_limit: options.frame_limit,
            symbolize: 1,
            symbolize_flags: options.flags.of_answers,
        };
        let start = samples.as_ptr();
        Batch::fill(samples.len(), |b, err| {
            sys::symd_unwind_stacks(self.0, start, b.count, &given, b.result, &mut b.items, err)
        })
    }
}

impl StackFrame {
    pub fn pc(&self) -> u64 {
        self.pc
    }

    pub fn found_by(&self) -> FoundBy {
        FoundBy(self.found_by)
    }

    pub fn is_return_address(&self) -> bool {
        self.flags & sys::RETURN_ADDRESS != 0
    }

    /// Of its mapping.
    pub fn path(&self) -> Option<&CStr> {
        unsafe { text(self.mapping.as_ref()?.path) }
    }
}

impl Stack<'_> {
    /// Innermost first, each with what lies at its pc.
    pub fn frames(
        &self,
    ) -> impl ExactSizeIterator<Item = (&StackFrame, &Answer)> + DoubleEndedIterator {
        let count = self.frame_count as usize;
        unsafe {
            items(self.frames, count)
                .iter()
                .zip(items(self.answers, count))
        }
    }

    pub fn stop(&self) -> Stop {
        Stop(self.stop)
    }
}
