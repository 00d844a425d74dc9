//! Runs the same Vulkan calls on Scoria and its peers in turn, checks every result, and prints ratios.

mod by_hand;
mod driver;
mod images;
mod judge;
mod report;
mod scenes;
mod worker;
mod workload;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use scoria_bench::kernels::{KERNELS, Size};
use scoria_harness::is_in_slice;
use zerocopy::IntoBytes;

use crate::driver::{Driver, Kind};
use crate::images::{Group, IMAGE_ROWS, LARGE_TRANSFER_BYTES, Memcpy, STATES};
use crate::judge::Judge;
use crate::report::Report;
use crate::scenes::SCENES;
use crate::worker::{Failure, Outcome, Request};
use crate::workload::{OVERHEADS, Task};

const START_UP: &str = "instance and device";
const SIZES: [(&str, Size); 2] = [("small", Size::Small), ("large", Size::Large)];

/// Times Scoria against lavapipe and SwiftShader. A ratio is the best peer's figure over Scoria's.
#[derive(Parser)]
struct Arguments {
    /// Run only the rows whose name or class contains one of these
    filters: Vec<String>,
    /// The drivers to run [default: all but debian and hand]
    #[arg(long, short, value_delimiter = ',')]
    drivers: Vec<Kind>,
    /// The tables to print [default: all]
    #[arg(long, short, value_delimiter = ',')]
    tables: Vec<Table>,
    /// How many turns each driver gets; the best turn counts
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// How long a turn repeats its work, in milliseconds; the median run counts
    #[arg(long, default_value_t = 20)]
    turn: u64,
    /// Check the results and time nothing; SCORIA_TEST_SLICE=K/N takes one of N shares of the rows
    #[arg(long)]
    check: bool,
    /// The driver whose pictures the others must match
    #[arg(long, default_value = "debian")]
    judge: Kind,
    /// Keep each scene's pictures in this folder, as PNG files
    #[arg(long, value_name = "FOLDER")]
    pictures: Option<PathBuf>,
    /// Give attachment usage to every image that can have it, as many programs do
    #[arg(long)]
    attachable: bool,
    /// Write each kernel's SPIR-V to this folder and run nothing
    #[arg(long, value_name = "FOLDER")]
    write_spirv: Option<PathBuf>,
    #[arg(long, hide = true)]
    worker: bool,
    #[arg(long, hide = true)]
    by_hand: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Table {
    Kernels,
    FirstResult,
    Images,
    Blits,
    Transfers,
    NewStates,
    Scenes,
    FirstFrame,
    Triangles,
    Overheads,
}

impl Table {
    fn title(self) -> &'static str {
        match self {
            Self::Kernels => "Submit and wait",
            Self::FirstResult => "Shader module to first result",
            Self::Images => "Image compute",
            Self::Blits => "Blits",
            Self::Transfers => "Plain transfers",
            Self::NewStates => "First use, less second use",
            Self::Scenes => "One frame",
            Self::FirstFrame => "Shader modules to first frame",
            Self::Triangles => "One draw of many triangles",
            Self::Overheads => "Overheads",
        }
    }
}

struct Row {
    class: &'static str,
    label: String,
    task: Task,
}

impl Arguments {
    fn selects(&self, table: Table, class: &str, label: &str) -> bool {
        let name = format!("{class} {label}");
        (self.tables.is_empty() || self.tables.contains(&table))
            && (self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter)))
    }

    fn rows(&self, table: Table) -> Vec<Row> {
        let row = |class, label: String, task| Row { class, label, task };
        let kernels = KERNELS.iter().enumerate();
        let images = |group, class| {
            let members = IMAGE_ROWS.iter().enumerate().filter(|(_, image)| image.group == group);
            let sized = members.flat_map(|(index, image)| {
                SIZES.map(|(word, size)| row(class, format!("{} {word}", image.name), Task::Image(index, size)))
            });
            sized.collect()
        };
        let mut rows: Vec<_> = match table {
            Table::Kernels => kernels
                .flat_map(|(index, kernel)| {
                    SIZES.map(|(word, size)| {
                        row(kernel.class, format!("{} {word}", kernel.name), Task::Kernel(index, size))
                    })
                })
                .collect(),
            Table::FirstResult => {
                kernels.map(|(index, kernel)| row(kernel.class, kernel.name.into(), Task::FirstResult(index))).collect()
            }
            Table::Images => images(Group::Compute, "texture"),
            Table::Blits => images(Group::Blit, "blit"),
            Table::Transfers => images(Group::Transfer, "transfer"),
            Table::NewStates => (0..)
                .zip(STATES)
                .map(|(index, &(label, _))| row("state", label.into(), Task::NewState(index)))
                .collect(),
            Table::Scenes => (SIZES.iter())
                .flat_map(|&(word, size)| {
                    let scenes = (0..).zip(SCENES);
                    scenes
                        .map(move |(index, (name, _))| row("scene", format!("{name} {word}"), Task::Scene(index, size)))
                })
                .collect(),
            Table::FirstFrame => (0..)
                .zip(SCENES)
                .map(|(index, (name, _))| row("scene", format!("{name} first"), Task::FirstFrame(index)))
                .collect(),
            Table::Triangles => {
                [2, 20].map(|count| row("draw", format!("{count} million"), Task::Triangles(count))).into()
            }
            Table::Overheads => OVERHEADS.iter().map(|&(label, task)| row("overhead", label.into(), task)).collect(),
        };
        rows.retain(|row| self.selects(table, row.class, &row.label) && (!self.check || is_in_slice(&row.label)));
        rows
    }
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let succeeded = if arguments.worker {
        worker::serve(arguments.attachable, arguments.by_hand).map(|()| true)?
    } else if let Some(folder) = &arguments.write_spirv {
        write_spirv(folder).map(|()| true)?
    } else {
        let rows: usize = Table::value_variants().iter().map(|&table| arguments.rows(table).len()).sum();
        ensure!(rows > 0 || arguments.selects(Table::Overheads, "overhead", START_UP), "no row matches the filters");
        let kinds = if arguments.drivers.is_empty() { Kind::TIMED } else { &arguments.drivers };
        let mut drivers = kinds
            .iter()
            .map(|&kind| Driver::find(kind).map(|driver| driver.with_attachable_images(arguments.attachable)))
            .collect::<Result<Vec<_>>>()?;
        let mut judge = Judge::new(arguments.judge, arguments.pictures.as_deref())?;
        (if arguments.check { check } else { benchmark })(&arguments, &mut drivers, &mut judge)
    };
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn write_spirv(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    for kernel in KERNELS {
        fs::write(folder.join(format!("{}.spv", kernel.name)), kernel.spirv().as_bytes())?;
    }
    Ok(())
}

fn prepare_and_check(driver: &mut Driver, judge: &mut Judge, row: &Row) -> Outcome {
    driver.ask(Request::Prepare(row.task))?;
    driver.ask(Request::Check)?;
    if row.task.draws() { judge.compare(driver, row.task, &row.label) } else { Ok(0.0) }
}

/// Reports as Rust's test runner does, so that `tests/run` counts these with the rest.
fn check(arguments: &Arguments, drivers: &mut [Driver], judge: &mut Judge) -> bool {
    let (mut passed, mut failed, mut ignored) = (0, 0, 0);
    let tables =
        Table::value_variants().iter().filter(|table| !matches!(table, Table::FirstResult | Table::FirstFrame));
    for row in tables.flat_map(|&table| arguments.rows(table)) {
        for driver in &mut *drivers {
            let (count, verdict) = match prepare_and_check(driver, judge, &row) {
                Ok(_) => (&mut passed, "ok".into()),
                Err(failure @ Failure::Lacks(_)) => (&mut ignored, format!("ignored: {failure}")),
                Err(failure) => (&mut failed, format!("FAILED: {failure}")),
            };
            *count += 1;
            println!("test {}: {} ... {verdict}", driver.kind.name(), row.label);
        }
    }
    let verdict = if failed == 0 { "ok" } else { "FAILED" };
    println!("\ntest result: {verdict}. {passed} passed; {failed} failed; {ignored} ignored");
    failed == 0
}

fn benchmark(arguments: &Arguments, drivers: &mut [Driver], judge: &mut Judge) -> bool {
    for driver in &mut *drivers {
        let device = driver.restart().map_or_else(|failure| failure.to_string(), |start_up| start_up.device);
        println!("{:13}{device}", driver.kind.name());
    }
    let mut report = Report::new(drivers.iter().map(|driver| driver.kind).collect());
    for &table in Table::value_variants() {
        let rows = arguments.rows(table);
        if !rows.is_empty() {
            report.heading(table.title());
        }
        for row in &rows {
            let outcomes = measure(arguments, drivers, judge, row);
            report.row(row.class, &row.label, &outcomes, report::time);
            if table == Table::Transfers && matches!(row.task, Task::Image(_, Size::Large)) {
                report.shares_of("memcpy", &Ok(measure_memcpy(arguments)), &outcomes);
            }
            if by_hand::has(row.task) {
                let mut hand = [Driver::find(Kind::Hand).expect("Scoria is not built")];
                report.shares_of("by hand", &measure(arguments, &mut hand, judge, row)[0], &outcomes);
            }
            if table == Table::Triangles {
                let peaks = Vec::from_iter(drivers.iter_mut().map(|driver| measure_peak_memory(driver, row.task)));
                report.row(row.class, &format!("{}, peak memory", row.label), &peaks, report::memory);
            }
        }
        if !rows.is_empty() && !matches!(table, Table::Triangles | Table::Overheads) {
            report.means();
        }
    }
    if arguments.selects(Table::Overheads, "overhead", START_UP) {
        measure_start_up(arguments, drivers, &mut report);
    }
    report.finish()
}

/// Gives the drivers turns one after another, so that a change in the machine's load falls on all alike.
fn measure(arguments: &Arguments, drivers: &mut [Driver], judge: &mut Judge, row: &Row) -> Vec<Outcome> {
    let mut outcomes: Vec<_> =
        drivers.iter_mut().map(|driver| prepare_and_check(driver, judge, row).map(|_| f64::INFINITY)).collect();
    for _ in 0..arguments.rounds {
        for (driver, outcome) in drivers.iter_mut().zip(&mut outcomes) {
            if let Ok(best) = *outcome {
                *outcome = driver.ask(Request::Time(Duration::from_millis(arguments.turn))).map(|time| time.min(best));
            }
        }
    }
    // A driver may switch to other code once a kernel is hot, so the result is checked again.
    let check_again = |(driver, outcome): (&mut Driver, Outcome)| {
        let best = outcome?;
        driver.ask(Request::Check).map(|_| best)
    };
    drivers.iter_mut().zip(outcomes).map(check_again).collect()
}

/// In a new process, so that nothing is left from an earlier draw.
fn measure_peak_memory(driver: &mut Driver, task: Task) -> Outcome {
    driver.restart()?;
    driver.ask(Request::Prepare(task))?;
    driver.ask(Request::PeakMemory)
}

fn measure_memcpy(arguments: &Arguments) -> f64 {
    let (mut memcpy, turn) = (Memcpy::new(LARGE_TRANSFER_BYTES), Duration::from_millis(arguments.turn));
    (0..arguments.rounds).map(|_| worker::median(|| memcpy.run(), turn)).fold(f64::INFINITY, f64::min)
}

fn measure_start_up(arguments: &Arguments, drivers: &mut [Driver], report: &mut Report) {
    let mut least = vec![Ok([f64::INFINITY; 2]); drivers.len()];
    for _ in 0..arguments.rounds {
        for (driver, least) in drivers.iter_mut().zip(&mut least) {
            if let Ok([seconds, bytes]) = *least {
                *least = driver.restart().map(|new| [new.seconds.min(seconds), new.resident_bytes.min(bytes)]);
            }
        }
    }
    let column = |index: usize| -> Vec<_> { least.iter().map(|pair| pair.clone().map(|pair| pair[index])).collect() };
    report.heading("Creating an instance and a device");
    report.row("overhead", "time", &column(0), report::time);
    report.row("overhead", "resident memory added", &column(1), report::memory);
}
