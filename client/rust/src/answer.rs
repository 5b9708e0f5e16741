//! What to ask about an address, and what lies there. `sys` says why the pointers are valid.

use std::borrow::Cow;
use std::ffi::CStr;
use std::ops::BitOr;

use crate::batch::{items, text};
use crate::sys::{self, Answer, Frame};

/// What a batch's addresses are, and what its answers hold. Join them with `|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    pub(crate) of_answers: u32,
    of_addresses: u32,
}

impl Flags {
    pub const NONE: Self = Self::new(0, 0);
    /// Only what the symbol tables give.
    pub const NO_LINES: Self = Self::new(sys::NO_LINES, 0);
    /// Source names rather than linkage names.
    pub const DEMANGLE: Self = Self::new(sys::DEMANGLE, 0);
    /// Those without parameters and template arguments.
    pub const SHORT_NAMES: Self = Self::new(sys::SHORT_NAMES, 0);
    /// The addresses are offsets into the file.
    pub const FILE_OFFSETS: Self = Self::new(0, sys::FILE_OFFSET);
    /// Each answer is for the call just before its address.
    pub const RETURN_ADDRESSES: Self = Self::new(0, sys::RETURN_ADDRESS);
    /// The addresses are of variables.
    pub const DATA: Self = Self::new(0, sys::DATA);

    const fn new(of_answers: u32, of_addresses: u32) -> Self {
        Self {
            of_answers,
            of_addresses,
        }
    }

    pub(crate) fn apply(self, module: sys::Handle, addresses: &[u64]) -> Vec<sys::Address> {
        let flags = self.of_addresses;
        addresses
            .iter()
            .map(|&address| sys::Address {
                module,
                address,
                flags,
            })
            .collect()
    }
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self::new(
            self.of_answers | other.of_answers,
            self.of_addresses | other.of_addresses,
        )
    }
}

open_enum! {
    /// What became of an address.
    Status(u32) named by symd_status_name {
        OK = 0,
        NO_SYMBOL = 1,
        OUTSIDE_MODULE = 2,
        UNKNOWN_MODULE = 3,
        NEEDS_FILE = 4,
        PENDING = 5,
        FAILED = 6,
    }
}

/// A name to show: `??` if it is unknown, and with U+FFFD for what is not UTF-8.
pub fn lossy(name: Option<&CStr>) -> Cow<'_, str> {
    name.map_or("??".into(), CStr::to_string_lossy)
}

// SAFETY: they point only into their batch, which does not change.
unsafe impl Sync for Frame {}
unsafe impl Sync for Answer {}

impl Frame {
    pub fn function(&self) -> Option<&CStr> {
        unsafe { text(self.function) }
    }

    pub fn file(&self) -> Option<&CStr> {
        unsafe { text(self.file) }
    }

    pub fn line(&self) -> u32 {
        self.line
    }

    pub fn column(&self) -> u32 {
        self.column
    }

    pub fn discriminator(&self) -> u32 {
        self.discriminator
    }

    /// Where the function is declared.
    pub fn start_line(&self) -> u32 {
        self.start_line
    }
}

impl Answer {
    /// From the innermost inlined function to the physical one.
    pub fn frames(&self) -> &[Frame] {
        unsafe { items(self.frames, self.frame_count as usize) }
    }

    pub fn status(&self) -> Status {
        Status(self.status)
    }

    pub fn symbol_name(&self) -> Option<&CStr> {
        unsafe { text(self.symbol_name) }
    }

    pub fn symbol_start(&self) -> u64 {
        self.symbol_start
    }

    pub fn symbol_size(&self) -> u64 {
        self.symbol_size
    }

    /// Why the answer is missing, or what it lacks.
    pub fn reason(&self) -> Option<&CStr> {
        unsafe { text(self.reason) }
    }
}
