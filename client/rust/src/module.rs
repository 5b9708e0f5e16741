//! Modules. Each call is safe since the module borrows its client, and so stays on its thread.

use std::os::raw::c_int;
use std::os::unix::io::{AsFd, AsRawFd};
use std::path::Path;

use crate::batch::items;
use crate::client::{create, Strings};
use crate::{sys, Answer, Batch, Client, Flags, Result, RuleAnswer};

/// An executable, a shared library or a debug file.
pub struct Module<'client> {
    client: &'client Client,
    pub(crate) handle: sys::Handle,
}

impl Client {
    /// An ELF file or a Breakpad symbol file.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Module<'_>> {
        let mut strings = Strings::default();
        let path = strings.add(Some(path.as_ref()))?;
        self.module(|ret, err| unsafe { sys::symd_module_open(self.0, path, 0, ret, err) })
    }

    /// The module keeps a duplicate of the descriptor. `path` says where its side files are.
    pub fn open_fd(&self, file: impl AsFd, path: Option<&Path>) -> Result<Module<'_>> {
        let mut strings = Strings::default();
        let (fd, path) = (file.as_fd().as_raw_fd(), strings.add(path)?);
        self.module(|ret, err| unsafe { sys::symd_module_open_fd(self.0, fd, path, 0, ret, err) })
    }

    /// If the daemon cannot find the module, its answers have the status `UNKNOWN_MODULE`.
    pub fn open_build_id(&self, id: &[u8]) -> Result<Module<'_>> {
        self.module(|ret, err| unsafe {
            sys::symd_module_open_build_id(self.0, id.as_ptr(), id.len(), ret, err)
        })
    }

    fn module(
        &self,
        open: impl FnOnce(*mut sys::Handle, sys::Failure) -> c_int,
    ) -> Result<Module<'_>> {
        create(open).map(|handle| Module {
            client: self,
            handle,
        })
    }
}

impl Module<'_> {
    /// The GNU build id, or a hash of the file if it has none.
    pub fn build_id(&self) -> Vec<u8> {
        let mut size = 0;
        unsafe { items(sys::symd_module_build_id(self.handle, &mut size), size) }.to_vec()
    }

    /// An answer for each address, in order. A few thousand at a time are fastest.
    pub fn symbolize(&self, addresses: &[u64], flags: Flags) -> Result<Batch<Answer>> {
        let (symd, asked) = (self.client.0, flags.apply(self.handle, addresses));
        let (start, flags) = (asked.as_ptr(), flags.of_answers);
        unsafe {
            Batch::fill(asked.len(), |b, err| {
                sys::symd_symbolize(symd, start, b.count, flags, b.result, &mut b.items, err)
            })
        }
    }

    /// The unwind rule at each address. It heeds `FILE_OFFSETS` and `RETURN_ADDRESSES`.
    pub fn rules(&self, addresses: &[u64], flags: Flags) -> Result<Batch<RuleAnswer>> {
        let (symd, asked) = (self.client.0, flags.apply(self.handle, addresses));
        unsafe {
            Batch::fill(asked.len(), |b, err| {
                sys::symd_unwind_rules(symd, asked.as_ptr(), b.count, b.result, &mut b.items, err)
            })
        }
    }

    /// Every range that has an unwind rule, in ascending order.
    pub fn list_rules(&self) -> Result<Batch<RuleAnswer>> {
        unsafe {
            Batch::fill(0, |b, err| {
                sys::symd_list_rules(self.handle, b.result, &mut b.items, &mut b.count, err)
            })
        }
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        unsafe { sys::symd_module_close(self.handle) }
    }
}
