//! The `skystream` command.

fn main() -> std::process::ExitCode {
    skystream::main()
}
