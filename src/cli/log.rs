//! What the command itself writes: its log, and output that no job makes.

use std::fmt;
use std::io::{self, Write};

use console::style;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::model::Error;
use crate::source::guard::is_guarded;

/// Writes a line. Unlike `eprintln!`, it does not panic if standard error is closed.
pub fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// Reports an error, and returns its exit status.
pub fn fail(error: &Error) -> u8 {
    say(&format!("{} {error}", style("error:").for_stderr().red().bold()));
    error.exit_status()
}

pub fn start(verbose: bool) {
    let level = if verbose { Level::DEBUG } else { Level::INFO };
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .event_format(Plain)
        .init();
}

/// Makes a panic on any thread end the process, unless the panicking code is guarded. Otherwise the other threads would
/// wait for that thread for ever.
pub fn end_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if is_guarded() {
            return;
        }
        report(panic);
        say("error: this is a bug in skystream; please report it with the command and the input");
        std::process::exit(1);
    }));
}

/// Formats a log message as compilers do, as in `warning: …`.
struct Plain;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static>
    FormatEvent<S, N> for Plain
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let label = match *event.metadata().level() {
            Level::ERROR | Level::WARN => style("warning:").yellow().bold(),
            Level::INFO => style("note:").bold(),
            _ => style("debug:").dim(),
        };
        write!(writer, "{} ", label.for_stderr())?;
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}

/// Writes to standard output, where a closed pipe is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<u8, Error> {
    let mut out = io::BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::io(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(0),
    }
}
