//! Compiles and loads DPDK's side when the benchmark runs, so that no build needs DPDK.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    process::Command,
};

use penstock_kit::Error;

/// A ring, a pool or a table of DPDK's.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(*mut c_void);

// SAFETY: it is only passed back to C, and used by two threads only where DPDK allows that.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        /// The functions of dpdk.c.
        #[derive(Clone, Copy)]
        pub struct Dpdk {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Dpdk {
            fn find_in(library: *mut c_void) -> Self {
                Self { $($name: {
                    type Function = unsafe extern "C" fn($($parameter),*) $(-> $result)?;
                    let name = concat!("beside_", stringify!($name), "\0");
                    // SAFETY: the name ends in a zero, and dpdk.c gives the function this type.
                    let function = unsafe {
                        let address = libc::dlsym(library, name.as_ptr().cast());
                        std::mem::transmute::<*mut c_void, Option<Function>>(address)
                    };
                    function.expect(name)
                },)* }
            }
        }
    };
}

functions! {
    start(c_int, *mut *mut c_char) -> *const c_char;
    ring_new(u32) -> Handle;
    ring_cycle(Handle, bool, u32, u64) -> u64;
    ring_produce(Handle, bool, u32, u64);
    ring_consume(Handle, bool, u32, u64) -> u64;
    pool_new(*const c_char, u32, u32) -> Handle;
    pool_cycle(Handle, u32, u32, u64) -> u64;
    pool_cycle_uncached(Handle, u64) -> u64;
    pool_free(Handle);
    hash_new(u32, *const u8, usize) -> Handle;
    hash_look_up(Handle, u32, bool, *const u8, usize, u32, *mut u32) -> u64;
    hash_replace(Handle, u32, *const u8, *const u8, usize) -> u64;
    hash_free(Handle);
    fib_new(bool, u32, *const super::prefixes::Route, usize) -> Handle;
    fib_select(Handle, bool, bool) -> bool;
    fib_look_up(Handle, bool, *const u8, usize, u32, *mut u32) -> u64;
    fib_free(Handle, bool);
    acl_new(bool, *const super::rules::Rule, usize) -> Handle;
    acl_select(Handle, u32) -> bool;
    acl_look_up(Handle, *const *const u8, usize, u32, *mut u32) -> u64;
    acl_free(Handle);
}

fn output_of(command: &mut Command) -> Result<String, Error> {
    let program = command.get_program().display().to_string();
    let failure = |cause| Error::new(format!("{program}: {cause}\ninstall gcc, pkgconf and libdpdk-dev"));
    let output = command.output().map_err(|error| failure(error.to_string()))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(failure(String::from_utf8_lossy(&output.stderr).into())),
    }
}

impl Dpdk {
    /// Starts DPDK, which pins this thread to `cpu`, and gives its version.
    pub fn load(cpu: usize, on_huge_pages: bool) -> Result<(Self, String), Error> {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let (source, library) = (folder.path().join("dpdk.c"), folder.path().join("dpdk.so"));
        std::fs::write(&source, include_str!("dpdk.c"))?;
        let flags = output_of(Command::new("pkg-config").args(["--cflags", "--libs", "libdpdk"]))?;
        let mut compiler = Command::new("cc");
        compiler.arg(source).args(flags.split_whitespace()).arg("-o").arg(&library);
        // The last -march counts.
        output_of(compiler.args(["-O3", "-march=native", "-shared", "-fPIC", "-fno-plt", "-DNDEBUG"]))?;

        let path = CString::new(library.as_os_str().as_encoded_bytes()).map_err(Error::new)?;
        // SAFETY: it is the library that was just built.
        let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
        if library.is_null() {
            // SAFETY: a failure leaves a message.
            return Err(Error::new(unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy()));
        }
        let dpdk = Self::find_in(library);

        let memory = if on_huge_pages { "--in-memory" } else { "--no-huge --no-shconf -m 256" };
        let line = format!(
            "beside_dpdk --no-pci --no-telemetry --log-level=error --force-max-simd-bitwidth=512 \
             --lcores=0@{cpu} {memory}"
        );
        let word = |word| CString::new(word).expect("it has no zero").into_raw();
        let words = Vec::from_iter(line.split(' ').map(word)).leak();
        // SAFETY: the words last for ever, and the answer is null or a constant string.
        let version = unsafe { (dpdk.start)(words.len() as c_int, words.as_mut_ptr()).as_ref() };
        let version = version.ok_or_else(|| Error::new("DPDK did not start"))?;
        // SAFETY: as above.
        Ok((dpdk, unsafe { CStr::from_ptr(version) }.to_string_lossy().into()))
    }
}
