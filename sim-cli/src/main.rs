//! Starts the `populace` program.

/// A tick allocates and frees many small lists across threads, and the system's allocator is slow
/// at that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    sim_cli::Program::new().run()
}
