//! SIGINT and SIGTERM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// The shell's way to say that a signal has ended a process.
pub const SIGNALLED: u8 = 128;

/// Signals closer than this count as one: `timeout` and service managers send them in pairs.
const GRACE: Duration = Duration::from_millis(500);

/// The first signal sets `signal`, to stop the job in good order. A later one ends the process.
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

/// After SIGINT the process ends by that signal, since only then does a shell stop its loop.
pub fn end_if_interrupted(status: u8) {
    if i32::from(status) == i32::from(SIGNALLED) + SIGINT && can_be_killed() {
        let _ = signal_hook::low_level::emulate_default_handler(SIGINT);
    }
}

/// The first process of a container is spared the signals that it does not handle.
fn can_be_killed() -> bool {
    cfg!(unix) && std::process::id() != 1
}
