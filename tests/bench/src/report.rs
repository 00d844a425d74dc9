//! The tables of results.

use crate::driver::Kind;
use crate::worker::{Failure, Outcome};

const LABEL_WIDTH: usize = 37;

pub struct Report {
    drivers: Vec<Kind>,
    /// The class, label and ratio of each row since the last heading.
    ratios: Vec<(&'static str, String, f64)>,
    failures: Vec<String>,
    scoria_failed: bool,
}

impl Report {
    pub fn new(drivers: Vec<Kind>) -> Self {
        Self { drivers, ratios: Vec::new(), failures: Vec::new(), scoria_failed: false }
    }

    pub fn heading(&mut self, title: &str) {
        self.ratios.clear();
        let names: String = self.drivers.iter().map(|driver| format!("{:>13}", driver.name())).collect();
        println!("\n{title:LABEL_WIDTH$}{names}{:>9}", "ratio");
    }

    /// One outcome for each driver; less is better. The ratio is the best peer's figure over Scoria's.
    pub fn row(&mut self, class: &'static str, label: &str, outcomes: &[Outcome], show: fn(f64) -> String) {
        let (mut ours, mut best_peer) = (None, None::<f64>);
        print!("{class:11}{label:width$}", width = LABEL_WIDTH - 11);
        for (&driver, outcome) in self.drivers.iter().zip(outcomes) {
            let cell = match outcome {
                Ok(figure) => {
                    match driver {
                        Kind::Scoria => ours = Some(*figure),
                        _ => best_peer = Some(best_peer.map_or(*figure, |best| best.min(*figure))),
                    }
                    show(*figure)
                }
                Err(failure) => {
                    self.failures.push(format!("{}, {label}: {failure}", driver.name()));
                    self.scoria_failed |= driver == Kind::Scoria;
                    summary(failure).into()
                }
            };
            print!("{cell:>13}");
        }
        if let Some(ratio) = best_peer.zip(ours).map(|(peer, ours)| peer / ours) {
            print!("{ratio:>8.2}x");
            self.ratios.push((class, label.into(), ratio));
        }
        println!();
    }

    /// Follows a row with each driver's speed as a share of what something else reached.
    pub fn shares_of(&mut self, name: &str, ceiling: &Outcome, outcomes: &[Outcome]) {
        let ceiling = match ceiling {
            Ok(seconds) => *seconds,
            Err(failure) => return self.failures.push(format!("{name}: {failure}")),
        };
        let share =
            |outcome: &Outcome| outcome.as_ref().map_or(String::new(), |own| format!("{:.0}%", 100.0 * ceiling / own));
        let cells: String = outcomes.iter().map(|outcome| format!("{:>13}", share(outcome))).collect();
        println!("{:LABEL_WIDTH$}{cells}", format!("{:13}of {name} ({})", "", time(ceiling)));
    }

    /// The geometric means and the worst of the rows since the last heading.
    pub fn means(&self) {
        let Some((_, worst, ratio)) = self.ratios.iter().min_by(|a, b| a.2.total_cmp(&b.2)) else { return };
        let mean = |rows: &[(&str, String, f64)]| geometric_mean(rows.iter().map(|row| row.2));
        println!();
        for class in self.ratios.chunk_by(|a, b| a.0 == b.0) {
            println!("{:11}{:>6.2}x", class[0].0, mean(class));
        }
        println!("{:11}{:>6.2}x  geometric mean of {} rows", "overall", mean(&self.ratios), self.ratios.len());
        println!("{:11}{ratio:>6.2}x  {worst}", "worst");
    }

    /// Explains each missing figure, and says whether Scoria did all that it was asked.
    pub fn finish(self) -> bool {
        if !self.failures.is_empty() {
            println!("\n{}", self.failures.join("\n"));
        }
        !self.scoria_failed
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::Lacks(detail) | Self::Wrong(detail) | Self::Crashed(detail)) = self;
        write!(formatter, "{} ({detail})", summary(self))
    }
}

fn summary(failure: &Failure) -> &'static str {
    match failure {
        Failure::Lacks(_) => "unsupported",
        Failure::Wrong(_) => "wrong",
        Failure::Crashed(_) => "crashed",
    }
}

fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
}

pub fn time(seconds: f64) -> String {
    if seconds < 1e-3 { format!("{:.1} us", seconds * 1e6) } else { format!("{:.2} ms", seconds * 1e3) }
}

pub fn memory(bytes: f64) -> String {
    format!("{:.1} MB", bytes / 1e6)
}
