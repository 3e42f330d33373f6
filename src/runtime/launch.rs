//! Starts timely's workers, and waits for the job to end in any of its ways.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use timely::communication::Hooks;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::{AllocatorBuilder, ProcessBuilder};
use timely::worker::Worker;
use timely::{CommunicationConfig, WorkerConfig};

use super::cluster::Cluster;
use super::control::{Control, Ending};
use crate::model::{Error, ErrorKind};

const SIGNAL_POLL: Duration = Duration::from_millis(50);

/// Runs `work` on each worker of a job without a cluster, and joins all worker threads before it returns. A single
/// worker runs on the calling thread.
pub fn launch_and_join(
    workers: usize,
    control: &Arc<Control>,
    work: impl Fn(&mut Worker) + Send + Sync + 'static,
) -> Ending {
    let work = guarded(control, work);
    if workers == 1 {
        timely::execute_directly(work);
    } else {
        let (builders, network) =
            CommunicationConfig::Process(workers).try_build().map_err(cannot_start)?;
        let guards = timely::execute::execute_from(builders, network, config(), work);
        guards.map_err(cannot_start)?.join();
    }
    control.end(if control.interrupt.is_raised() { Err(Error::interrupted()) } else { Ok(()) });
    control.wait(Duration::ZERO).cloned().unwrap_or(Ok(()))
}

/// Runs `work` on each of this process's workers.
///
/// After a failure this returns without joining the workers. They exit at their next step, but one may be stuck on a
/// peer that will never answer.
pub fn launch(
    workers: usize,
    mut cluster: Option<Cluster>,
    control: &Arc<Control>,
    work: impl Fn(&mut Worker) + Send + Sync + 'static,
) -> Ending {
    let built = match &mut cluster {
        Some(cluster) => networked(workers, cluster).map_err(|error| error.to_string()),
        None if workers == 1 => CommunicationConfig::Thread.try_build(),
        None => CommunicationConfig::Process(workers).try_build(),
    };
    let (builders, network) = built.map_err(cannot_start)?;
    let guards = timely::execute::execute_from(builders, network, config(), guarded(control, work))
        .map_err(cannot_start)?;
    let shared = control.clone();
    std::thread::spawn(move || {
        guards.join();
        shared.end(Ok(()));
    });
    loop {
        if let Some(ending) = control.wait(SIGNAL_POLL) {
            if let Some(cluster) = cluster {
                cluster.leave(ending);
            }
            return ending.clone();
        }
        if let Some((cluster, signal)) = cluster.as_ref().zip(control.signal()) {
            cluster.relay_signal(signal);
        }
    }
}

fn cannot_start(cause: String) -> Error {
    Error::io(format!("cannot start the workers: {cause}"))
}

fn config() -> WorkerConfig {
    WorkerConfig::default().idle_spin(Duration::ZERO)
}

fn guarded(
    control: &Arc<Control>,
    work: impl Fn(&mut Worker) + Send + Sync + 'static,
) -> impl Fn(&mut Worker) + Send + Sync + 'static {
    let control = control.clone();
    move |worker| {
        // A panic must end the job, or the other workers would wait for this one for ever.
        if catch_unwind(AssertUnwindSafe(|| work(worker))).is_err() {
            let message = "a worker panicked; this is a bug in skystream";
            control.end(Err(Error::new(ErrorKind::Bug, message)));
        }
        for dataflow in worker.installed_dataflows() {
            worker.drop_dataflow(dataflow);
        }
    }
}

fn networked(
    workers: usize,
    cluster: &mut Cluster,
) -> std::io::Result<(Vec<AllocatorBuilder>, Box<dyn Any + Send>)> {
    let hooks = Hooks::default();
    let local = ProcessBuilder::new_typed_vector(workers, hooks.refill.clone(), None);
    let links = std::mem::take(&mut cluster.data_links);
    let (builders, guard) =
        initialize_networking_from_sockets(local, links, cluster.process, workers, hooks)?;
    Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new(guard)))
}
