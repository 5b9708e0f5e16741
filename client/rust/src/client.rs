//! Clients, their options and their errors.

use std::ffi::{CStr, CString, OsStr};
use std::os::raw::{c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io, mem, ptr};

use crate::batch::text;
use crate::{lossy, sys};

/// A failed call. An address without an answer is none: it has a [`Status`](crate::Status).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub errno: i32,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) const ENOMEM: i32 = 12;
    const EINVAL: i32 = 22;

    pub(crate) fn of_errno(errno: i32, doing: &str) -> Self {
        let message = format!("{doing}: {}", io::Error::from_raw_os_error(errno));
        Self { errno, message }
    }

    pub fn kind(&self) -> io::ErrorKind {
        io::Error::from_raw_os_error(self.errno).kind()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error)
    }
}

pub(crate) fn check(call: impl FnOnce(sys::Failure) -> c_int) -> Result<()> {
    let mut err = sys::ErrorText {
        code: 0,
        message: [0; 508],
    };
    match call(&mut err) {
        0.. => Ok(()),
        // SAFETY: the message ends with a NUL.
        code => Err(Error {
            errno: -code,
            message: lossy(unsafe { text(err.message.as_ptr()) }).into(),
        }),
    }
}

pub(crate) fn create(
    call: impl FnOnce(*mut sys::Handle, sys::Failure) -> c_int,
) -> Result<sys::Handle> {
    let mut handle = ptr::null_mut();
    check(|err| call(&mut handle, err))?;
    Ok(handle)
}

/// Keeps the strings of one call's arguments.
#[derive(Default)]
pub(crate) struct Strings(Vec<CString>);

impl Strings {
    pub(crate) fn add(&mut self, text: Option<impl AsRef<OsStr>>) -> Result<*const c_char> {
        match text.map(|text| CString::new(text.as_ref().as_bytes())) {
            None => Ok(ptr::null()),
            Some(Err(_)) => Err(Error::of_errno(Error::EINVAL, "a string contains a NUL")),
            Some(Ok(copy)) => {
                self.0.push(copy);
                Ok(self.0[self.0.len() - 1].as_ptr())
            }
        }
    }

    fn list(&mut self, paths: &[PathBuf]) -> Result<Vec<*const c_char>> {
        paths
            .iter()
            .map(Some)
            .chain([None])
            .map(|path| self.add(path))
            .collect()
    }
}

/// Those of `struct symd_options`.
#[derive(Clone, Default)]
pub struct Options {
    pub socket_path: Option<PathBuf>,
    pub cache_dir: Option<PathBuf>,
    pub daemon_path: Option<PathBuf>,
    pub debug_dirs: Vec<PathBuf>,
    /// Files to try first for whatever a process or a core had mapped.
    pub binaries: Vec<PathBuf>,
    pub sysroot: Option<PathBuf>,
    pub server_url: Option<String>,
    pub server_token: Option<String>,
    /// How long a call waits for an index, before it answers with what is ready.
    pub timeout: Option<Duration>,
    /// Fail rather than start a daemon.
    pub no_start: bool,
    /// Send every lookup to the daemon.
    pub no_map: bool,
    /// Look for no debug files.
    pub no_side_files: bool,
    /// What the server lacks comes from the local daemon.
    pub local_fallback: bool,
}

impl Options {
    fn flags(&self) -> u32 {
        (u32::from(self.no_start) * sys::NO_START)
            | (u32::from(self.no_map) * sys::NO_MAP)
            | (u32::from(self.no_side_files) * sys::NO_SIDE_FILES)
            | (u32::from(self.local_fallback) * sys::LOCAL_FALLBACK)
    }
}

/// A connection to the daemon, which is started if need be. Give each thread its own.
pub struct Client(pub(crate) sys::Handle);

// SAFETY: a client is for one thread at a time. All that can call through it borrows it.
unsafe impl Send for Client {}

impl Client {
    pub fn new() -> Result<Self> {
        Self::with_options(&Options::default())
    }

    pub fn with_options(options: &Options) -> Result<Self> {
        let mut strings = Strings::default();
        let debug_dirs = strings.list(&options.debug_dirs)?;
        let binaries = strings.list(&options.binaries)?;
        let to_ms = |timeout: Duration| timeout.as_millis().clamp(1, u32::MAX.into()) as u32;
        let given = sys::Options {
            size: mem::size_of::<sys::Options>(),
            flags: options.flags(),
            timeout_ms: options.timeout.map_or(0, to_ms),
            socket_path: strings.add(options.socket_path.as_ref())?,
            cache_dir: strings.add(options.cache_dir.as_ref())?,
            daemon_path: strings.add(options.daemon_path.as_ref())?,
            debug_dirs: debug_dirs.as_ptr(),
            sysroot: strings.add(options.sysroot.as_ref())?,
            server_url: strings.add(options.server_url.as_ref())?,
            server_token: strings.add(options.server_token.as_ref())?,
            binaries: binaries.as_ptr(),
            // SAFETY: the callbacks may be null.
            ..unsafe { mem::zeroed() }
        };
        // SAFETY: the options are copied.
        create(|ret, err| unsafe { sys::symd_open(&given, ret, err) }).map(Self)
    }

    /// What the user has asked for that the daemon will not do. Show it to them.
    pub fn warning(&self) -> Option<&CStr> {
        // SAFETY: the text is never freed.
        unsafe { text(sys::symd_warning(self.0)) }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // SAFETY: nothing borrows it any more.
        unsafe { sys::symd_close(self.0) }
    }
}
