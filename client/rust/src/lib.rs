//! Symbolization and unwinding through the symd daemon, with libsymd.
//!
//! Modules, spaces and snapshots borrow their [`Client`], which can move to another thread but not
//! be shared. Each call gives a [`Batch`], which owns its answers and copies none of their strings.
//! Those are bytes from the file, and need not be UTF-8. What is unknown is `None` or 0.

/// A number from one of symd.h's enums, which may gain values.
macro_rules! open_enum {
    ($(#[$doc:meta])* $name:ident($int:ty) $(named by $namer:ident)?
     { $($constant:ident = $value:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub $int);

        impl $name {
            $(pub const $constant: Self = Self($value);)*
        }

        $(impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                // SAFETY: it gives a static string for any number.
                f.pad(&crate::lossy(unsafe { crate::batch::text(crate::sys::$namer(self.0)) }))
            }
        })?
    };
}

mod answer;
mod batch;
mod client;
mod module;
mod rule;
mod snapshot;
mod space;
mod stack;
mod sys;

pub use answer::{lossy, Flags, Status};
pub use batch::Batch;
pub use client::{Client, Error, Options, Result};
pub use module::Module;
pub use rule::{register_name, Recovery, RuleFlag, RuleSource};
pub use snapshot::Snapshot;
pub use space::Space;
pub use stack::{FoundBy, Sample, Stop, UnwindOptions};
pub use sys::{
    Answer, Frame, LoadedModule, RegisterRule, Registers, Rule, RuleAnswer, Stack, StackFrame,
    Thread,
};
