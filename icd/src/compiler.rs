//! Lends the core's compiler its workspace.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::time::Instant;

use ash::vk;
use scoria_core::pipeline::{self, Kernel, Request};
use scoria_os_linux::host::{floats, perf};
use zerocopy::IntoBytes;

use crate::allocator::OUT_OF_MEMORY;
use crate::boundary::{refuse, slice_mut};
use crate::settings::Settings;
use crate::{Mapping, Result, lock};

const KEPT_WORKSPACES: usize = 8;
/// A shader with more instructions touches too much of its workspace for that to be kept.
const LARGE_SHADER_INSTRUCTIONS: u32 = 30_000;

/// Keeps workspaces between compiles, since faulting in fresh pages costs more than a small compile.
#[derive(Default)]
pub struct Compiler {
    workspaces: Mutex<[Option<Mapping>; KEPT_WORKSPACES]>,
}

impl Compiler {
    /// As [`pipeline::compile_unless`]. The kernel lasts only while `place` has it, with what the request had listed.
    pub fn compile<T>(
        &self,
        settings: &Settings,
        request: &Request,
        knows_enough: &dyn Fn() -> bool,
        place: impl FnOnce(&Kernel, &str) -> Result<T>,
    ) -> Result<T> {
        let start = Instant::now();
        let words = request.source.shader().map_or(&[][..], |(words, _)| words);
        dump(settings, words, None);
        let mut bytes = request.workspace_bytes();
        loop {
            let workspace = self.take_workspace(bytes).ok_or(OUT_OF_MEMORY)?;
            let mut listing = String::new();
            // SAFETY: the mapping is this call's alone.
            let room = unsafe { slice_mut(workspace.start(), workspace.bytes()) };
            let result =
                floats::with_default_state(|| pipeline::compile_unless(request, room, &mut listing, knows_enough));
            if let Some(larger) = result.as_ref().err().and_then(|error| error.larger_workspace(workspace.bytes())) {
                bytes = larger;
                continue;
            }
            if !listing.is_empty() && request.debug == settings.debug {
                log::info!("shader {:016x}:\n{}", fingerprint(words), listing.trim_end());
            }
            let kernel =
                result.or_else(|error| refuse(vk::Result::ERROR_UNKNOWN, format_args!("shader refused: {error}")))?;
            let placed = place(&kernel, &listing)?;
            if settings.timings {
                let (name, time, size) = (fingerprint(words), start.elapsed(), kernel.code.len());
                log::info!(
                    "shader {name:016x}: {} words to {size} bytes in {time:.0?}, {:?}",
                    words.len(),
                    kernel.stats
                );
            }
            if !kernel.code.is_empty() {
                dump(settings, words, Some(kernel.code));
            }
            if kernel.stats.ir_instructions <= LARGE_SHADER_INSTRUCTIONS && bytes <= request.workspace_bytes() {
                self.keep_workspace(workspace);
            }
            return Ok(placed);
        }
    }

    fn take_workspace(&self, bytes: usize) -> Option<Mapping> {
        let kept = lock(&self.workspaces).iter_mut().find_map(Option::take);
        // Rounding up lets one workspace serve shaders of about the same size.
        kept.filter(|kept| kept.bytes() >= bytes).or_else(|| Mapping::new(bytes.next_power_of_two()))
    }

    fn keep_workspace(&self, workspace: Mapping) {
        let mut kept = lock(&self.workspaces);
        if let Some(room) = kept.iter_mut().find(|room| room.is_none()) {
            *room = Some(workspace);
        }
    }
}

pub fn fingerprint(data: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    data.hash(&mut hasher);
    hasher.finish()
}

/// Writes the module, or else the code of one of its pipelines, if the settings ask for that.
fn dump(settings: &Settings, words: &[u32], code: Option<&[u8]>) {
    let Some(folder) = settings.dump_folder.as_ref().filter(|_| !words.is_empty()) else { return };
    let ending = code.map_or(".spv".into(), |code| format!("-{:016x}.bin", fingerprint(code)));
    let path = folder.join(format!("{:016x}{ending}", fingerprint(words)));
    let written =
        std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, code.unwrap_or(words.as_bytes())));
    if let Err(error) = written {
        log::warn!("cannot write {}: {error}", path.display());
    }
}

pub fn name_for_perf(address: u64, code: &[u8]) {
    if let Err(error) = perf::name_code(address, code.len(), format_args!("scoria-{:016x}", fingerprint(code))) {
        log::warn!("cannot write the map for perf: {error}");
    }
}
