//! Unwind rules. `sys` says why the pointers are valid.

use std::ffi::CStr;
use std::ops::Range;
use std::ptr;

use crate::batch::{items, text};
use crate::sys::{self, RegisterRule, Rule, RuleAnswer};
use crate::Status;

open_enum! {
    /// How to recover a register of the caller (DWARF 5, 6.4.1).
    Recovery(u16) {
        UNDEFINED = 0,
        SAME_VALUE = 1,
        AT_OFFSET = 2,
        OFFSET = 3,
        REGISTER = 4,
        AT_EXPRESSION = 5,
        EXPRESSION = 6,
    }
}

open_enum! {
    /// For [`Rule::has`].
    RuleFlag(u16) {
        SIGNAL_FRAME = 1,
        SIGNED_RETURN = 2,
        INJECTED_CALL = 4,
        STACK_SWITCH = 8,
    }
}

open_enum! {
    /// Where a rule came from.
    RuleSource(u16) {
        FROM_EH_FRAME = 1,
        FROM_DEBUG_FRAME = 2,
        FROM_CODE = 3,
        FROM_BREAKPAD = 4,
    }
}

/// Such as `rsp`, for an ELF `e_machine` and a DWARF number.
pub fn register_name(machine: u32, column: u16) -> Option<&'static str> {
    // SAFETY: the names are static.
    unsafe { text(sys::symd_register_name(machine, column.into())) }?
        .to_str()
        .ok()
}

// SAFETY: they point only into their batch, which does not change.
unsafe impl Sync for Rule {}
unsafe impl Sync for RuleAnswer {}

impl RegisterRule {
    pub fn column(&self) -> u16 {
        self.column
    }

    pub fn recovery(&self) -> Recovery {
        Recovery(self.recovery)
    }

    pub fn operand(&self) -> i64 {
        self.operand
    }
}

impl Rule {
    /// An offset from the register in its `column`, or an expression.
    pub fn cfa(&self) -> &RegisterRule {
        &self.cfa
    }

    pub fn registers(&self) -> &[RegisterRule] {
        unsafe { items(self.registers, self.register_count.into()) }
    }

    /// The DWARF expression of the CFA or of a register, or nothing.
    ///
    /// # Panics
    /// If `own` is of another rule.
    pub fn expression(&self, own: &RegisterRule) -> &[u8] {
        let is_own =
            ptr::eq(own, &self.cfa) || self.registers().as_ptr_range().contains(&(own as _));
        assert!(is_own, "the register is of another rule");
        let start = self.expressions.wrapping_offset(own.operand as isize);
        unsafe { items(start, own.expression_size as usize) }
    }

    pub fn return_column(&self) -> u16 {
        self.return_column
    }

    pub fn has(&self, flag: RuleFlag) -> bool {
        self.flags & flag.0 != 0
    }

    pub fn source(&self) -> RuleSource {
        RuleSource(self.source)
    }

    pub fn machine(&self) -> u32 {
        self.machine
    }
}

impl RuleAnswer {
    pub fn rule(&self) -> Option<&Rule> {
        unsafe { self.rule.as_ref() }
    }

    /// Of ELF addresses.
    pub fn range(&self) -> Range<u64> {
        self.start..self.end
    }

    pub fn status(&self) -> Status {
        Status(self.status)
    }

    pub fn reason(&self) -> Option<&CStr> {
        unsafe { text(self.reason) }
    }
}
