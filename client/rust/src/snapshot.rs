//! Cores, minidumps and stopped processes. All that a snapshot points to lives as long as it does.

use std::ffi::CStr;
use std::ops::Range;
use std::os::unix::io::{AsFd, AsRawFd};
use std::ptr;

use crate::batch::{items, text};
use crate::client::create;
use crate::{sys, Batch, Client, LoadedModule, Result, Stack, Thread, UnwindOptions};

/// The threads and modules of a core file, a minidump or a process.
pub struct Snapshot<'client> {
    client: &'client Client,
    handle: sys::Handle,
}

impl Client {
    /// An uncompressed core file or minidump. If the program's file has moved, name it in the
    /// client's `binaries`.
    pub fn read_core(&self, file: impl AsFd) -> Result<Snapshot<'_>> {
        let fd = file.as_fd().as_raw_fd();
        let handle = create(|ret, err| unsafe {
            sys::symd_snapshot_of_core(self.0, fd, ptr::null(), ret, err)
        })?;
        Ok(Snapshot {
            client: self,
            handle,
        })
    }

    /// Stops another process for as long as it takes to copy its stacks.
    pub fn read_process(&self, pid: u32) -> Result<Snapshot<'_>> {
        let handle =
            create(|ret, err| unsafe { sys::symd_snapshot_of_process(self.0, pid, ret, err) })?;
        Ok(Snapshot {
            client: self,
            handle,
        })
    }
}

impl Snapshot<'_> {
    fn taken(&self) -> &sys::Snapshot {
        unsafe { &*self.handle.cast() }
    }

    /// A symbolized stack for each of the threads.
    pub fn unwind(&self, options: UnwindOptions) -> Result<Batch<Stack<'_>>> {
        let taken = self.taken();
        unsafe {
            self.client
                .unwind(items(taken.samples, taken.thread_count), options)
        }
    }

    /// The crashed one first, or else the main one.
    pub fn threads(&self) -> &[Thread] {
        unsafe { items(self.taken().threads, self.taken().thread_count) }
    }

    pub fn modules(&self) -> &[LoadedModule] {
        unsafe { items(self.taken().modules, self.taken().module_count) }
    }

    pub fn pid(&self) -> u32 {
        self.taken().pid
    }

    pub fn command(&self) -> Option<&CStr> {
        unsafe { text(self.taken().command) }
    }

    pub fn signal(&self) -> u32 {
        self.taken().signal
    }

    pub fn fault_addr(&self) -> Option<u64> {
        (self.taken().has_fault_addr != 0).then_some(self.taken().fault_addr)
    }

    pub fn is_truncated(&self) -> bool {
        self.taken().truncated != 0
    }

    /// What is missing or was not used.
    pub fn warnings(&self) -> Vec<&CStr> {
        (0..)
            .map_while(|i| unsafe { text(*self.taken().warnings.add(i)) })
            .collect()
    }
}

impl Drop for Snapshot<'_> {
    fn drop(&mut self) {
        unsafe { sys::symd_snapshot_free(self.handle) }
    }
}

impl Thread {
    pub fn tid(&self) -> u32 {
        self.tid
    }

    pub fn name(&self) -> Option<&CStr> {
        unsafe { text(self.name) }
    }

    pub fn crashed(&self) -> bool {
        self.crashed != 0
    }
}

impl LoadedModule {
    pub fn path(&self) -> Option<&CStr> {
        unsafe { text(self.path) }
    }

    pub fn build_id(&self) -> &[u8] {
        unsafe { items(self.build_id, self.build_id_size) }
    }

    /// Of runtime addresses.
    pub fn range(&self) -> Range<u64> {
        self.start..self.end
    }

    /// Why its file is not used.
    pub fn problem(&self) -> Option<&CStr> {
        unsafe { text(self.problem) }
    }
}
