//! Transfers that work on the values of texels.

use core::array::from_fn;

use zerocopy::IntoBytes;

use super::copy::{Box3, Rows, copy_rows};
use super::parts::cut_alike;
use super::view::describe_surface;
use super::{Launch, Recorder, TransferKernel};
use crate::format::{Aspect, Format, Numeric, Surface};
use crate::kernels::image::{ImageTransfer, Job, TransferParameters};

/// Two opposite corners of the texels on one side of a blit, in either order.
#[derive(Clone, Copy, Debug)]
pub struct Blit {
    pub surface: Surface,
    pub corners: [[u32; 3]; 2],
}

impl Blit {
    pub fn texels(&self) -> Box3 {
        let [from, to] = self.corners;
        Box3 { origin: from_fn(|axis| from[axis].min(to[axis])), size: from_fn(|axis| from[axis].abs_diff(to[axis])) }
    }
}

/// `colour` is floats or integers, as the format has them.
pub fn clear(recorder: &mut impl Recorder, surface: &Surface, texels: Box3, colour: [u32; 4]) {
    let as_slices = |[x, y, layer]: [u32; 3]| [x, y, layer * surface.samples];
    let slices = Surface { size: as_slices(surface.size), samples: 1, ..*surface };
    let texels = Box3 { origin: as_slices(texels.origin), size: as_slices(texels.size) };
    launch_in_step(
        recorder,
        Job::Clear,
        [&slices; 2],
        texels,
        TransferParameters { colour, source_origin: texels.origin, ..Default::default() },
    );
}

/// The destination comes first. Integers, depth and stencil take the first sample, and the rest the mean.
pub fn resolve(
    recorder: &mut impl Recorder,
    surfaces @ [to, from]: [&Surface; 2],
    texels: Box3,
    source_origin: [u32; 3],
) {
    if to.format.is_integer() || to.format.aspect != Aspect::Colour {
        let mut first_samples = Rows::of(from, source_origin);
        first_samples.pitches[1] *= u64::from(from.samples);
        if to.samples == 1 && to.format.bytes == from.format.bytes {
            copy_rows(recorder, [Rows::of(to, texels.origin), first_samples], texels.in_bytes(to));
        }
    } else {
        launch_in_step(
            recorder,
            Job::Resolve,
            surfaces,
            texels,
            TransferParameters { source_origin, ..Default::default() },
        );
    }
}

/// Brings some texels of a decoded copy up to date. They may reach to the end of the last block.
pub fn decode(recorder: &mut impl Recorder, surfaces: [Surface; 2], Box3 { origin, size }: Box3) {
    let size = from_fn(|axis| size[axis].min(surfaces[0].size[axis].saturating_sub(origin[axis])));
    // The copy keeps any sRGB curve, which so need not be undone.
    let [to, from] = surfaces.map(|side| Surface { format: side.format.as_fractions().unwrap_or(side.format), ..side });
    let parameters = TransferParameters { source_origin: origin, ..Default::default() };
    launch(recorder, Job::Convert, [&to, &from], Box3 { origin, size }, parameters);
}

pub fn blit(recorder: &mut impl Recorder, mut to: Blit, mut from: Blit, is_linear: bool) {
    let (texels, source_origin) = (to.texels(), from.texels().origin);
    let length = |side: &Blit, axis: usize| f64::from(side.corners[1][axis]) - f64::from(side.corners[0][axis]);
    let step: [f64; 3] = from_fn(|axis| length(&from, axis) / length(&to, axis));
    let first_centre = |axis: usize| f64::from(texels.origin[axis]) + 0.5 - f64::from(to.corners[0][axis]);
    let start: [f64; 3] = from_fn(|axis| first_centre(axis) * step[axis] + f64::from(from.corners[0][axis]));
    // Where the scale is one, every sample is at the centre of a texel.
    let filters = step.map(|step| is_linear && !from.surface.format.is_integer() && step != 1.0 && step != -1.0);
    let splits_quads = from.surface.blocked && (source_origin[0] | source_origin[1]) % 2 == 1;
    let job = match step {
        [1.0, 1.0, 1.0] => Job::Convert,
        [2.0, 2.0, 1.0] if filters[0] && !splits_quads => Job::Halve,
        _ if filters[2] => Job::LinearVolume,
        _ if filters[0] || filters[1] => Job::Linear,
        _ => Job::Nearest,
    };
    if from.surface.format == to.surface.format {
        if job == Job::Convert {
            let sides = [Rows::of(&to.surface, texels.origin), Rows::of(&from.surface, source_origin)];
            return copy_rows(recorder, sides, texels.in_bytes(&to.surface));
        }
        // Bits that are only moved need not be decoded, and so stay exact.
        let as_bits = |other: &Format| other.numeric == Numeric::UInt && other.bytes == to.surface.format.bytes;
        if let Some(bits) =
            Format::all().filter(as_bits).max_by_key(|other| other.fields[0].bits).filter(|_| job == Job::Nearest)
        {
            (to.surface.format, from.surface.format) = (bits, bits);
        }
    }
    let mut parameters = TransferParameters { source_origin, ..Default::default() };
    [parameters.start, parameters.step] = [start, step].map(|numbers| numbers.map(|number| number as f32));
    parameters.set_rows(start[1], step[1]);
    if job == Job::Convert {
        launch_in_step(recorder, job, [&to.surface, &from.surface], texels, parameters);
    } else {
        launch(recorder, job, [&to.surface, &from.surface], texels, parameters);
    }
}

/// For a job whose source keeps in step with its destination. Where the blocks of both line up, the order within them
/// does not matter, so a row of blocks counts as one long row.
fn launch_in_step(
    recorder: &mut impl Recorder,
    job: Job,
    surfaces: [&Surface; 2],
    texels: Box3,
    parameters: TransferParameters,
) {
    if !surfaces.iter().all(|side| side.blocked && side.format.compression.is_none()) {
        return launch(recorder, job, surfaces, texels, parameters);
    }
    let (origins, in_slice) = ([texels.origin, parameters.source_origin], |[x, y, _]: [u32; 3]| [x, y]);
    for part in cut_alike(origins.map(in_slice), in_slice(texels.size), in_slice(surfaces[0].size)) {
        let side = if part.is_whole { Surface::BLOCK_SIDE } else { 1 };
        let reshaped = |[x, y]: [u32; 2], z| [x * side, y / side, z];
        let [to, from] = surfaces.map(|surface| {
            let size = reshaped([surface.padded_width(), surface.padded_height()], surface.size[2]);
            Surface { size, blocked: !part.is_whole, ..*surface }
        });
        let [origin, source_origin] = origins.map(|[x, y, z]| reshaped([x + part.offset[0], y + part.offset[1]], z));
        let texels = Box3 { origin, size: reshaped(part.size, texels.size[2]) };
        launch(recorder, job, [&to, &from], texels, TransferParameters { source_origin, ..parameters });
    }
}

/// The destination comes first.
fn launch(
    recorder: &mut impl Recorder,
    job: Job,
    surfaces: [&Surface; 2],
    texels: Box3,
    mut parameters: TransferParameters,
) {
    if texels.size.contains(&0) {
        return;
    }
    let [destination, source] = surfaces.map(describe_surface);
    (parameters.destination, parameters.source) = (destination.info, source.info);
    (parameters.origin, parameters.width, parameters.height) = (texels.origin, texels.size[0], texels.size[1]);
    let is_float = !surfaces[0].format.is_integer();
    let kernel =
        TransferKernel::Texels(ImageTransfer { job, is_float, source: source.state, destination: destination.state });
    let (buffers, groups) = ([destination.texels, source.texels], ImageTransfer::groups(job.invocations(texels.size)));
    recorder.launch(&Launch { kernel, buffers, push_constants: parameters.as_bytes(), groups });
}
