//! The kernels beside their baselines, as ratios within one run.
//!
//! `cargo bench -- lattice floats` runs only the named experiments. Each prints a Markdown table.

mod baselines;
mod fronts;
mod measure;
mod windows;

/// As in the command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let experiments: [(&str, fn()); 8] = [
        ("lattice", fronts::lattice),
        ("ties", fronts::ties),
        ("chunks", fronts::chunks),
        ("floats", fronts::floats),
        ("layers", fronts::layers),
        ("updates", windows::updates),
        ("count", windows::count),
        ("points", fronts::export_points),
    ];
    let named: Vec<String> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_wanted = |name: &str| {
        if named.is_empty() { name != "points" } else { named.iter().any(|wanted| wanted == name) }
    };
    // `cargo test --all-targets` runs this too, without the flag.
    for (name, experiment) in experiments.into_iter().filter(|(name, _)| {
        is_wanted(name) && std::env::args().any(|argument| argument == "--bench")
    }) {
        println!("\n## {name}\n");
        experiment();
    }
}
