//! Address spaces. Each call is safe since the space borrows its client and the modules it maps.

use std::ops::Range;
use std::path::Path;
use std::{mem, ptr};

use crate::client::{check, create, Strings};
use crate::{sys, Answer, Batch, Client, Flags, Module, Result, Sample, Stack, UnwindOptions};

/// What a process has mapped where. It takes runtime addresses.
pub struct Space<'a> {
    client: &'a Client,
    handle: sys::Handle,
}

impl Client {
    /// An empty space for that ELF `e_machine`; 0 is this program's own.
    pub fn new_space(&self, machine: u32) -> Result<Space<'_>> {
        let handle = create(|ret, err| unsafe { sys::symd_space_new(self.0, machine, ret, err) })?;
        Ok(Space {
            client: self,
            handle,
        })
    }

    /// What a running process has mapped now. It is not stopped.
    pub fn open_process(&self, pid: u32) -> Result<Space<'_>> {
        let handle =
            create(|ret, err| unsafe { sys::symd_space_of_process(self.0, pid, ret, err) })?;
        Ok(Space {
            client: self,
            handle,
        })
    }
}

impl<'a> Space<'a> {
    /// Adds code, and replaces what that overlaps, as `mmap` does.
    pub fn map(
        &mut self,
        range: Range<u64>,
        file_offset: u64,
        module: Option<&'a Module<'_>>,
        path: Option<&Path>,
    ) -> Result<()> {
        let mut strings = Strings::default();
        let mapping = sys::Mapping {
            start: range.start,
            end: range.end,
            file_offset,
            module: module.map_or(ptr::null_mut(), |module| module.handle),
            path: strings.add(path)?,
            ..unsafe { mem::zeroed() }
        };
        check(|err| unsafe { sys::symd_space_map(self.handle, &mapping, err) })
    }

    pub fn unmap(&mut self, range: Range<u64>) -> Result<()> {
        check(|err| unsafe { sys::symd_space_unmap(self.handle, range.start, range.end, err) })
    }

    /// An address in no module's code has the status `UNKNOWN_MODULE`.
    pub fn symbolize(&self, addresses: &[u64], flags: Flags) -> Result<Batch<Answer>> {
        let (space, asked) = (self.handle, flags.apply(ptr::null_mut(), addresses));
        let (start, flags) = (asked.as_ptr(), flags.of_answers);
        unsafe {
            Batch::fill(asked.len(), |b, err| {
                sys::symd_space_symbolize(space, start, b.count, flags, b.result, &mut b.items, err)
            })
        }
    }

    /// A symbolized stack for each sample.
    pub fn unwind(
        &self,
        samples: &[Sample<'_>],
        options: UnwindOptions,
    ) -> Result<Batch<Stack<'_>>> {
        let given: Vec<_> = samples
            .iter()
            .map(|sample| sample.in_space(self.handle))
            .collect();
        unsafe { self.client.unwind(&given, options) }
    }
}

impl Drop for Space<'_> {
    fn drop(&mut self) {
        unsafe { sys::symd_space_free(self.handle) }
    }
}
