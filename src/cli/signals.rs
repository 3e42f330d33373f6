//! SIGINT and SIGTERM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// A process that a signal stopped exits with this plus the signal's number, as shells expect.
pub const SIGNALLED: u8 = 128;

/// Signals closer than this count as one: `timeout` and service managers send them in pairs.
const GRACE: Duration = Duration::from_millis(500);

/// Installs the handlers. The first signal is stored in `signal`, so that the job stops cleanly. Another signal after
/// `GRACE` ends the process at once.
pub fn watch(signal: &Arc<AtomicUsize>) -> std::io::Result<()> {
    let exits = Arc::new(AtomicBool::new(false));
    for number in [SIGINT, SIGTERM] {
        let status = i32::from(SIGNALLED) + number;
        if number == SIGINT && can_be_killed() {
            flag::register_conditional_default(number, exits.clone())?;
        }
        flag::register_conditional_shutdown(number, status, exits.clone())?;
        flag::register_usize(number, signal.clone(), number as usize)?;
    }
    let signal = signal.clone();
    std::thread::spawn(move || {
        while signal.load(Ordering::Relaxed) == 0 {
            std::thread::sleep(GRACE / 5);
        }
        std::thread::sleep(GRACE);
        exits.store(true, Ordering::SeqCst);
    });
    Ok(())
}

/// If SIGINT stopped the job, ends the process by that signal. A shell aborts a running loop only if its child dies by
/// the signal, and not for an exit status of 130.
pub fn end_if_interrupted(status: u8) {
    if i32::from(status) == i32::from(SIGNALLED) + SIGINT && can_be_killed() {
        let _ = signal_hook::low_level::emulate_default_handler(SIGINT);
    }
}

/// False for process 1, as in a container: the kernel does not apply a signal's default action to it.
fn can_be_killed() -> bool {
    cfg!(unix) && std::process::id() != 1
}
