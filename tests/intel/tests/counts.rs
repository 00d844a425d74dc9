//! Scoria's kernels do less work than ANV's. The counts are exact, so this does not depend on the machine's load.

use std::path::Path;

use scoria_intel_tests::comparison::Comparison;

fn beats_anv_on(part: &str) {
    let comparison = Comparison::on_part(part, Path::new(env!("CARGO_BIN_EXE_scoria-versus-anv")), 0).unwrap();
    println!("{comparison}");
    for row in &comparison.rows {
        let (name, ours, theirs) = (row.name, row.scoria.counts, row.anv.counts);
        assert!(row.instruction_ratio() <= 1.25, "{name} executes too many instructions");
        assert!(ours.memory_messages <= theirs.memory_messages, "{name} sends more memory messages");
        assert!(ours.scratch_messages == 0 || theirs.scratch_messages > 0, "{name} spills");
    }
    assert!(comparison.mean_instruction_ratio() <= 0.9, "the kernels execute too many instructions");
}

#[test]
fn skylake() {
    beats_anv_on("skylake");
}

#[test]
fn broxton() {
    beats_anv_on("broxton");
}

#[test]
fn icelake() {
    beats_anv_on("icelake");
}
