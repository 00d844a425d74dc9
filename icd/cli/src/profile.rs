//! The table of `scoria run --profile`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;
use vulkan_scoria::ProfileRow;
use zerocopy::FromBytes;

/// The longest rows of a table. The others are added up.
const MAX_ROWS: usize = 25;

/// Nanoseconds of running and of compiling, and runs.
type Totals = [u64; 3];

fn sum(a: Totals, b: Totals) -> Totals {
    std::array::from_fn(|column| a[column] + b[column])
}

/// Of every device of every process that wrote to `folder`.
pub fn table(folder: &Path) -> Result<String> {
    let [mut pipelines, mut passes] = [BTreeMap::new(), BTreeMap::new()];
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let bytes =
            if path.extension() == Some(ProfileRow::FILE_ENDING.as_ref()) { fs::read(path)? } else { Vec::new() };
        for row in
            bytes.chunks(size_of::<ProfileRow>()).flat_map(ProfileRow::read_from_bytes).filter(|row| row.title[0] != 0)
        {
            let title = String::from_utf8_lossy(&row.title).trim_end_matches('\0').to_owned();
            let totals = if row.is_pass == 0 { &mut pipelines } else { &mut passes }.entry(title).or_default();
            *totals = sum(*totals, [row.run_nanoseconds, row.compile_nanoseconds, row.runs]);
        }
    }
    if pipelines.is_empty() && passes.is_empty() {
        return Ok("scoria: nothing ran on the cpu device, so there is no profile\n".into());
    }
    let mut text = String::new();
    let milliseconds = |nanoseconds: u64| format!("{:.3}", nanoseconds as f64 / 1e6);
    section(&mut text, ["thread ms", "compile ms", "Time by pipeline"], pipelines, |[_, compile, _]| {
        milliseconds(compile)
    })?;
    section(&mut text, ["ms", "runs", "Time by pass"], passes, |[.., runs]| runs.to_string())?;
    Ok(text)
}

fn section(
    text: &mut String,
    [time, extra, heading]: [&str; 3],
    rows: BTreeMap<String, Totals>,
    show_extra: impl Fn(Totals) -> String,
) -> Result<()> {
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|&(_, totals)| std::cmp::Reverse(totals));
    let whole = rows.iter().map(|(_, totals)| totals[0]).sum::<u64>().max(1) as f64;
    if rows.len() > MAX_ROWS {
        let others = rows.split_off(MAX_ROWS - 1);
        rows.push((format!("{} others", others.len()), others.iter().fold([0; _], |all, row| sum(all, row.1))));
    }
    writeln!(text, "\n{time:>12} {:>6} {extra:>11}  {heading}", "share")?;
    for (title, totals) in rows {
        let nanoseconds = totals[0] as f64;
        writeln!(
            text,
            "{:12.3} {:5.1}% {:>11}  {title}",
            nanoseconds / 1e6,
            100.0 * nanoseconds / whole,
            show_extra(totals)
        )?;
    }
    Ok(())
}
