//! Describes views to kernels.

use crate::abi::BufferDescriptor;
use crate::format::{Format, Surface};
use crate::kernels::image::{Swizzle, ViewInfo, ViewState};

/// All that a descriptor needs of a view.
#[derive(Clone, Copy)]
pub struct Described {
    pub texels: BufferDescriptor,
    pub state: ViewState,
    pub info: ViewInfo,
}

/// How a view sees the levels that it has.
#[derive(Clone, Copy)]
pub struct ViewRange {
    pub format: Format,
    pub swizzle: [Swizzle; 4],
    /// The first layer and how many there are. `None` for a view of a volume as a volume.
    pub layers: Option<(u32, u32)>,
}

/// `None` if there is no level, or the layers or the format do not fit the image.
pub fn describe_view(levels: impl Iterator<Item = Surface> + Clone, range: ViewRange) -> Option<Described> {
    let (first, last) = (levels.clone().next()?, levels.clone().last()?);
    let (first_layer, layers) = range.layers.unwrap_or((0, first.size[2]));
    if range.format.bytes != first.format.bytes || first_layer.checked_add(layers)? > first.size[2] {
        return None;
    }
    // A view that is not compressed sees each block of an image that is as one texel.
    let across = |texels| if range.format.compression.is_some() { texels } else { first.blocks(texels) };
    let mut info = ViewInfo { size: [across(first.size[0]), across(first.size[1]), layers], ..Default::default() };
    for (start, level) in info.level_starts.iter_mut().zip(levels) {
        *start = (level.layer_start(first_layer) - first.start) as u32;
        info.levels += 1;
    }
    Some(described(
        BufferDescriptor { address: first.start, size: last.end() - first.start },
        &range.format,
        (range.swizzle, first.blocked),
        info,
    ))
}

pub fn describe_texel_buffer(address: u64, bytes: u64, format: &Format) -> Described {
    let texels = bytes / u64::from(format.bytes);
    let info = ViewInfo { size: [texels as u32, 1, 1], levels: 1, ..Default::default() };
    // Some devices bind only whole words. No texel past the last is ever reached.
    described(BufferDescriptor { address, size: bytes.next_multiple_of(4) }, format, (ViewState::IDENTITY, false), info)
}

pub(super) fn describe_surface(surface: &Surface) -> Described {
    let texels = BufferDescriptor { address: surface.start, size: surface.end() - surface.start };
    described(
        texels,
        &surface.format,
        (ViewState::IDENTITY, surface.blocked),
        ViewInfo { size: surface.size, levels: 1, ..Default::default() },
    )
}

fn described(
    texels: BufferDescriptor,
    format: &Format,
    (swizzle, is_blocked): ([Swizzle; 4], bool),
    info: ViewInfo,
) -> Described {
    let state = ViewState::new(format, swizzle, info.levels).with_blocks(is_blocked);
    Described { texels, state, info: ViewInfo { description: state.description().unwrap_or_default(), ..info } }
}
