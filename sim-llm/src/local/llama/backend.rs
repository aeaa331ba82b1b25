//! Manages llama.cpp's process-wide state: its start-up, devices, log and fatal errors.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::{LlamaBackendDeviceType, list_llama_ggml_backend_devices};
use llama_cpp_sys_2 as sys;

use super::cpu;
use crate::local::kernels::Kernels;
use crate::{Error, files};

/// The kind of GPU that this build can use.
const GPU_SUPPORT: Option<&str> = if cfg!(feature = "cuda") {
    Some("CUDA")
} else if cfg!(feature = "vulkan") {
    Some("Vulkan")
} else if cfg!(any(feature = "metal", all(target_os = "macos", target_arch = "aarch64"))) {
    Some("Metal")
} else {
    None
};

thread_local! {
    /// The cause of a failure. The library only logs it, and returns a null or a code.
    static FIRST_ERROR: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// The started library, and what it runs models on.
pub(crate) struct LocalBackend {
    pub(super) library: LlamaBackend,
    pub(super) kernels: Kernels,
    /// The GPUs that llama.cpp spreads a model's layers over.
    pub(super) gpus: Vec<Gpu>,
}

pub(super) struct Gpu {
    name: String,
    pub(super) memory: usize,
}

/// Starts the library on the first call, and returns the same backend on every call.
pub(crate) fn start() -> Result<&'static LocalBackend, Error> {
    static BACKEND: OnceLock<Result<LocalBackend, String>> = OnceLock::new();
    let kernels = chosen_kernels()?;
    let backend = BACKEND.get_or_init(|| {
        check_processor()?;
        // SAFETY: both callbacks are functions, and neither uses the null data pointer. Every other
        // use of the library waits for this.
        unsafe {
            sys::llama_log_set(Some(log), std::ptr::null_mut());
            sys::ggml_set_abort_callback(Some(exit_instead_of_aborting));
            cpu::install(kernels);
        }
        let library = LlamaBackend::init().map_err(|error| error.to_string())?;
        Ok(LocalBackend { library, kernels, gpus: gpus() })
    });
    backend.as_ref().map_err(|problem| Error::Backend(problem.clone()))
}

/// Picks the best kernels that this processor can run, unless `POPULACE_SIMD` names others.
fn chosen_kernels() -> Result<Kernels, Error> {
    let available = Kernels::available();
    let Some(wanted) = files::env_var("POPULACE_SIMD") else { return Ok(available[0]) };
    let found = available.iter().find(|kernels| kernels.name().eq_ignore_ascii_case(&wanted));
    found.copied().ok_or_else(|| {
        let names: Vec<_> = available.iter().map(|kernels| kernels.name()).collect();
        Error::Setting(format!(
            "POPULACE_SIMD is `{wanted}`, but this processor has only {}",
            names.join(", ")
        ))
    })
}

/// Lists the separate GPUs or, as llama.cpp does when there are none, the integrated ones.
fn gpus() -> Vec<Gpu> {
    let devices = list_llama_ggml_backend_devices();
    let of_kind = |kind| {
        let found = devices.iter().filter(|device| device.device_type == kind);
        found.map(|gpu| Gpu { name: gpu.description.clone(), memory: gpu.memory_total }).collect()
    };
    Some(of_kind(LlamaBackendDeviceType::Gpu))
        .filter(|gpus: &Vec<Gpu>| !gpus.is_empty())
        .unwrap_or_else(|| of_kind(LlamaBackendDeviceType::IntegratedGpu))
}

/// Returns the bytes of memory that the machine or its container has. Free memory changes too often
/// to be allowed to affect results.
pub(super) fn total_memory() -> usize {
    let Ok(mut system) = sysinfo::System::new() else { return usize::MAX };
    system.refresh_memory();
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) as usize
}

impl LocalBackend {
    /// Describes the instructions and GPUs that are in use, for `--version`.
    pub(crate) fn describe(&self) -> String {
        let names: Vec<&str> = self.gpus.iter().map(|gpu| &*gpu.name).collect();
        let gpus = match GPU_SUPPORT {
            None => "none".into(),
            Some(kind) if names.is_empty() => format!("{kind}, but no device was found"),
            Some(kind) => format!("{kind} on {}", names.join(", ")),
        };
        format!("llama.cpp; SIMD: {}; GPU: {gpus}", self.kernels.name())
    }

    /// Returns a warning if this build supports a GPU and has found none.
    pub(super) fn missing_gpu_warning(&self) -> Option<String> {
        let kind = GPU_SUPPORT.filter(|_| self.gpus.is_empty())?;
        Some(format!("warning: no {kind} device was found, so the model runs on the CPU"))
    }
}

/// Runs a call into the library, and on failure returns the cause that it logged.
pub(super) fn with_logged_cause<T, E: ToString>(
    call: impl FnOnce() -> Result<T, E>,
) -> Result<T, String> {
    FIRST_ERROR.set(None);
    call().map_err(|error| FIRST_ERROR.take().unwrap_or_else(|| error.to_string()))
}

/// Fails if this processor lacks the instructions that ggml was compiled with.
fn check_processor() -> Result<(), String> {
    #[cfg(target_arch = "x86_64")]
    {
        // SAFETY: these return constants.
        let (avx2, avx512) = unsafe { (sys::ggml_cpu_has_avx2(), sys::ggml_cpu_has_avx512()) };
        let needs = [
            ("AVX2", avx2, is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")),
            ("AVX-512", avx512, is_x86_feature_detected!("avx512f")),
        ];
        if let Some((name, ..)) = needs.iter().find(|&&(_, built, present)| built != 0 && !present)
        {
            return Err(format!(
                "this build needs {name}, which this processor lacks; \
                 rebuild it here with RUSTFLAGS=\"-C target-cpu=native\""
            ));
        }
    }
    Ok(())
}

unsafe extern "C" fn log(level: sys::ggml_log_level, text: *const c_char, _: *mut c_void) {
    // SAFETY: the library passes a C string that lasts for the call.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    let text = text.trim();
    tracing::debug!(target: "llama.cpp", "{text}");
    if level == sys::GGML_LOG_LEVEL_ERROR {
        // Messages start with the name of the C function.
        let cause = text.split_once(": ").map_or(text, |(_, cause)| cause);
        FIRST_ERROR.with_borrow_mut(|first| {
            first.get_or_insert_with(|| cause.to_owned());
        });
    }
}

/// Reports a failed assertion in ggml, which some damaged files cause, and exits. Nothing can
/// unwind through ggml, so a message and an ordinary exit are the best alternative to its abort.
unsafe extern "C" fn exit_instead_of_aborting(message: *const c_char) {
    // SAFETY: the library passes a C string that lasts for the call.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    let check = message.split_once(": ").map_or(&*message, |(_, check)| check);
    eprintln!("error: llama.cpp cannot run this model, which may be damaged: {check}");
    std::process::exit(1);
}
