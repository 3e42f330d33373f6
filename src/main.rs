//! The `skystream` command.

/// The system's allocator hands each block's memory back to the kernel, and faults it in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    skystream::main()
}
