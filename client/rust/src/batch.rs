//! The owner of a call's answers, and views of what they point to.

use std::ffi::CStr;
use std::ops::Deref;
use std::os::raw::{c_char, c_int};
use std::{ptr, slice};

use crate::client::{check, Error, Result};
use crate::sys;

/// What one call gives, as a slice. Answers and rules may outlive their client, and change threads.
pub struct Batch<T> {
    pub(crate) result: sys::Handle,
    pub(crate) items: *const T,
    pub(crate) count: usize,
}

// SAFETY: a result never changes after its call, and counts its references to parts atomically.
unsafe impl<T: Sync> Send for Batch<T> {}
unsafe impl<T: Sync> Sync for Batch<T> {}

impl<T> Batch<T> {
    /// If `call` succeeds, it must have pointed `items` to `count` of them in `result`.
    pub(crate) unsafe fn fill(
        count: usize,
        call: impl FnOnce(&mut Self, sys::Failure) -> c_int,
    ) -> Result<Self> {
        let mut batch = Self {
            result: sys::symd_result_new(),
            items: ptr::null(),
            count,
        };
        if batch.result.is_null() {
            return Err(Error::of_errno(Error::ENOMEM, "making a result"));
        }
        check(|err| call(&mut batch, err))?;
        Ok(batch)
    }
}

impl<T> Deref for Batch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: by the contract of `fill`.
        unsafe { items(self.items, self.count) }
    }
}

impl<'a, T> IntoIterator for &'a Batch<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T> Drop for Batch<T> {
    fn drop(&mut self) {
        // SAFETY: a result needs nothing else to be alive.
        unsafe { sys::symd_result_free(self.result) }
    }
}

/// C's empty arrays may be null.
pub(crate) unsafe fn items<'a, T>(start: *const T, count: usize) -> &'a [T] {
    match count {
        0 => &[],
        _ => slice::from_raw_parts(start, count),
    }
}

pub(crate) unsafe fn text<'a>(start: *const c_char) -> Option<&'a CStr> {
    (!start.is_null()).then(|| CStr::from_ptr(start))
}
